package banditstream

import "hash/crc32"

// salt is the seed of the hash that picks a ticket.
type salt uint32

func newSalt(campaign, purpose string) salt {
	return salt(crc32.ChecksumIEEE([]byte(campaign + "\x00" + purpose + "\x00")))
}

func (seed salt) hash(text string) uint64 {
	// By hand, since crc32.Update would make the text's bytes escape to the heap.
	crc, table := ^uint32(seed), crc32.IEEETable
	for i := range len(text) {
		crc = table[byte(crc)^text[i]] ^ crc>>8
	}
	x := ^crc + uint32(seed)
	x = (x ^ x>>16) * 0x7feb352d
	x = (x ^ x>>15) * 0x846ca68b
	return uint64(x ^ x>>16)
}
