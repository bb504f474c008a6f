// Drives librdkafka, as stock.go describes.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// These few parts of the library's stable interface save installing its header.
typedef struct {
    int err;
    void *topic;
    int32_t partition;
    void *value;
    size_t value_size;
    void *key;
    size_t key_size;
    int64_t offset;
    void *opaque;
} message;
enum { PRODUCER = 0, ANY_PARTITION = -1, COPY = 2, BLOCK = 4 };
void *rd_kafka_conf_new(void);
int rd_kafka_conf_set(void *conf, const char *name, const char *value, char *error, size_t size);
void rd_kafka_conf_set_dr_msg_cb(void *conf, void (*callback)(void *, const message *, void *));
void *rd_kafka_new(int type, void *conf, char *error, size_t size);
void *rd_kafka_topic_new(void *client, const char *name, void *conf);
int rd_kafka_produce(void *topic, int32_t partition, int flags, void *value, size_t value_size, const void *key, size_t key_size, void *opaque);
int rd_kafka_poll(void *client, int milliseconds);
int rd_kafka_outq_len(void *client);
int rd_kafka_last_error(void);
const char *rd_kafka_err2str(int err);

static void delivered(void *client, const message *m, void *unused) {
    if (m->err) printf("%ld failed %s\n", (long)m->opaque, rd_kafka_err2str(m->err));
    else printf("%ld %d %lld\n", (long)m->opaque, m->partition, (long long)m->offset);
}

static _Atomic int ended;

static void *report(void *client) {
    while (!ended || rd_kafka_outq_len(client) > 0) {
        usleep(50000);
        rd_kafka_poll(client, 0);
        fflush(stdout);
    }
    return NULL;
}

int main(int argc, char **argv) {
    char error[512], *line = NULL;
    void *conf = rd_kafka_conf_new();
    for (int i = 2; i < argc; i++) {
        char *name = strsep(&argv[i], "=");
        if (rd_kafka_conf_set(conf, name, argv[i], error, sizeof error)) return fputs(error, stderr), 1;
    }
    rd_kafka_conf_set_dr_msg_cb(conf, delivered);
    void *client = rd_kafka_new(PRODUCER, conf, error, sizeof error);
    if (!client) return fputs(error, stderr), 1;
    void *topic = rd_kafka_topic_new(client, argv[1], NULL);

    pthread_t reporter;
    pthread_create(&reporter, NULL, report, client);
    size_t room = 0;
    for (long number = 0, size; (size = getline(&line, &room, stdin)) > 0; number++) {
        size_t key = strcspn(line, " ");
        if (rd_kafka_produce(topic, ANY_PARTITION, COPY | BLOCK, line + key + 1, size - key - 2, key ? line : NULL, key, (void *)number))
            printf("%ld failed %s\n", number, rd_kafka_err2str(rd_kafka_last_error()));
    }
    ended = 1;
    return pthread_join(reporter, NULL);
}
