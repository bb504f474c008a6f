import io.kroxylicious.proxy.KafkaProxy;
import io.kroxylicious.proxy.config.ConfigParser;
import io.kroxylicious.proxy.internal.config.Features;

/** Runs Kroxylicious without filters, given the brokers and a port. It takes the next three ports too. */
public class Relay {
    public static void main(String[] args) throws Exception {
        String address = "127.0.0.1:" + args[1];
        var parser = new ConfigParser();
        var config = parser.parseConfiguration("""
            virtualClusters:
              - name: bench
                targetCluster: {bootstrapServers: "%s"}
                gateways:
                  - name: plain
                    portIdentifiesNode: {bootstrapAddress: "%s"}
            """.formatted(args[0], address));
        var proxy = new KafkaProxy(parser, config, Features.defaultFeatures()).startup();
        System.out.println(address);
        proxy.block();
    }
}
