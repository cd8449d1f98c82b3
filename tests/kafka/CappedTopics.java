import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what managed services refuse: messages above 8 MB, and any setting of segments. */
public class CappedTopics implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) {
            return; // Kafka's own
        }
        Map<String, String> configs = topic.configs();
        if (Long.parseLong(configs.getOrDefault("max.message.bytes", "0")) > 8388608) {
            throw new PolicyViolationException("max.message.bytes may be at most 8388608");
        }
        if (configs.keySet().stream().anyMatch(name -> name.startsWith("segment."))) {
            throw new PolicyViolationException("segments cannot be configured");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
