import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;

/** An event of any kind, read with Jackson's streaming parser. */
public final class Event {
    static final String[] KINDS = {"impressions", "clicks", "conversions"};
    private static final JsonFactory JSON = new JsonFactory();

    public String id;
    public int kind;
    public long ts;
    /** Of an impression: campaign|arm|device|site. */
    public String cell;

    static Event parse(String topic, byte[] json) {
        Event event = new Event();
        event.kind = topic.endsWith(KINDS[0]) ? 0 : topic.endsWith(KINDS[1]) ? 1 : 2;
        String campaign = null, arm = null, device = null, site = null;
        try (JsonParser parser = JSON.createParser(json)) {
            parser.nextToken();
            for (String field; (field = parser.nextFieldName()) != null; ) {
                JsonToken token = parser.nextToken();
                switch (field) {
                    case "id" -> event.id = parser.getText();
                    case "ts" -> event.ts = parser.getLongValue();
                    case "campaign" -> campaign = parser.getText();
                    case "arm" -> arm = parser.getText();
                    case "context" -> {
                        for (String inner; (inner = parser.nextFieldName()) != null; ) {
                            String value = parser.nextTextValue();
                            device = inner.equals("device") ? value : device;
                            site = inner.equals("site") ? value : site;
                        }
                    }
                    default -> {
                        if (token.isStructStart()) {
                            parser.skipChildren();
                        }
                    }
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        if (event.kind == 0) {
            event.cell = campaign + "|" + arm + "|" + device + "|" + site;
        }
        return event;
    }
}
