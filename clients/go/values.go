package banditstream

import (
	"encoding/json"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

// Context holds strings, booleans and numbers of any type. Any other value is missing.
type Context map[string]any

const seenPrefix = "$seen:"

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// byCategory looks a value up by its text, without allocating that text.
func byCategory[V any](table map[string]V, value any) (entry V, found bool) {
	var buffer [24]byte
	var text []byte
	read := reflect.ValueOf(value)
	written, isWritten := value.(json.Number)
	switch {
	case read.Kind() == reflect.String && (!isWritten || isDigits(written)):
		entry, found = table[read.String()]
		return entry, found
	case read.Kind() == reflect.Bool:
		text = strconv.AppendBool(buffer[:0], read.Bool())
	case read.CanInt():
		text = strconv.AppendInt(buffer[:0], read.Int(), 10)
	case read.CanUint():
		text = strconv.AppendUint(buffer[:0], read.Uint(), 10)
	default:
		number, ok := asNumber(value)
		if !ok || number != math.Trunc(number) || math.Abs(number) > 1<<53 {
			return entry, false
		}
		text = strconv.AppendInt(buffer[:0], int64(number), 10)
	}
	entry, found = table[string(text)]
	return entry, found
}

func isDigits(number json.Number) bool {
	for _, char := range number {
		if char != '-' && (char < '0' || char > '9') {
			return false
		}
	}
	return number != "-0"
}

func asNumber(value any) (float64, bool) {
	read := reflect.ValueOf(value)
	switch {
	case read.CanFloat():
		return read.Float(), !math.IsNaN(read.Float()) && !math.IsInf(read.Float(), 0)
	case read.CanInt():
		return float64(read.Int()), true
	case read.CanUint():
		return float64(read.Uint()), true
	case read.Kind() == reflect.String && jsonNumber.MatchString(read.String()):
		number, err := strconv.ParseFloat(read.String(), 64)
		return number, err == nil
	}
	return 0, false
}

// addExposure records what the user had seen, and the two counts that wear is learned from.
func (context Context) addExposure(seen map[string]uint, arm string) {
	for name, count := range seen {
		context[seenPrefix+name] = count
	}
	var own, all float64
	told := false
	for field, value := range context {
		if name, counts := strings.CutPrefix(field, seenPrefix); counts {
			told = true
			if count, present := asNumber(value); present {
				all += count
				if name == arm {
					own = count
				}
			}
		}
	}
	if told {
		context["$seen"], context["$seen_any"] = own, all
	}
}

// recordable leaves out the values that no policy can read, some of which JSON cannot hold.
func (context Context) recordable() Context {
	kept := make(Context, len(context))
	for field, value := range context {
		kind := reflect.ValueOf(value).Kind()
		if _, isNumber := asNumber(value); isNumber || kind == reflect.String || kind == reflect.Bool {
			kept[field] = value
		}
	}
	return kept
}
