// Command client is franz-go behind the interface that ../programs.rs describes.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const null = "NULL"

// settings maps the Java client's names to franz-go's options.
var settings = map[string][]kgo.Opt{
	"":                        nil,
	"compression.type=gzip":   {kgo.ProducerBatchCompression(kgo.GzipCompression())},
	"compression.type=snappy": {kgo.ProducerBatchCompression(kgo.SnappyCompression())},
	"compression.type=lz4":    {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
	"compression.type=zstd":   {kgo.ProducerBatchCompression(kgo.ZstdCompression())},
	"acks=0":                  {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
	"acks=1":                  {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
	"enable.idempotence=true": {kgo.RequiredAcks(kgo.AllISRAcks())},
}

func main() {
	command, address, rest := os.Args[1], os.Args[2], os.Args[3:]
	if command == "consume" {
		consume(address, must(strconv.Atoi(rest[0])), rest[1:])
		return
	}
	input := string(must(io.ReadAll(os.Stdin)))
	for _, job := range rest {
		produce(address, job, strings.Split(strings.TrimSuffix(input, "\n"), "\n"))
	}
}

func produce(address, job string, lines []string) {
	topic, setting, _ := strings.Cut(job, ",")
	options, known := settings[setting]
	if !known {
		log.Fatalf("unknown setting %q", setting)
	}
	client := must(kgo.NewClient(append(options,
		kgo.SeedBrokers(address),
		kgo.AllowAutoTopicCreation(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)...))
	defer client.Close()
	var records []*kgo.Record
	for _, line := range lines {
		records = append(records, parse(topic, line))
	}
	must(0, client.ProduceSync(context.Background(), records...).FirstErr())
}

func consume(address string, count int, names []string) {
	partitions := map[string]map[int32]kgo.Offset{}
	for _, name := range names {
		topic, index, _ := strings.Cut(name, ":")
		if partitions[topic] == nil {
			partitions[topic] = map[int32]kgo.Offset{}
		}
		partitions[topic][int32(must(strconv.Atoi(index)))] = kgo.NewOffset().AtStart()
	}
	client := must(kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumePartitions(partitions)))
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(context.Background())
		for _, record := range must(fetches.Records(), fetches.Err()) {
			fmt.Println(format(record))
			count--
		}
	}
}

func parse(topic, line string) *kgo.Record {
	fields := strings.Split(line, "\t")
	partition := int32(must(strconv.Atoi(fields[0])))
	record := &kgo.Record{Topic: topic, Partition: partition, Key: read(fields[1]), Value: read(fields[2])}
	for _, header := range strings.Split(fields[3], ",") {
		if key, value, found := strings.Cut(header, "="); found {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: read(value)})
		}
	}
	return record
}

func format(record *kgo.Record) string {
	var headers []string
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+show(header.Value))
	}
	return fmt.Sprintf("%s\t%d\t%d\t%d\t%s\t%s\t%s", record.Topic, record.Offset, record.Timestamp.UnixMilli(),
		record.Partition, show(record.Key), show(record.Value), strings.Join(headers, ","))
}

func read(field string) []byte {
	if field == null {
		return nil
	}
	return []byte(field)
}

func show(field []byte) string {
	if field == nil {
		return null
	}
	return string(field)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
