package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{}

var franzSettings = map[string][]kgo.Opt{
	"":                            nil,
	"compression.type=gzip":       {kgo.ProducerBatchCompression(kgo.GzipCompression())},
	"compression.type=snappy":     {kgo.ProducerBatchCompression(kgo.SnappyCompression())},
	"compression.type=lz4":        {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
	"compression.type=zstd":       {kgo.ProducerBatchCompression(kgo.ZstdCompression())},
	"acks=0":                      {kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()},
	"acks=1":                      {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
	"enable.idempotence=true":     {kgo.RequiredAcks(kgo.AllISRAcks())},
	"group.protocol=consumer":     {kgo.ServerSideBalancer()},
	"group.remote.assignor=range": {kgo.Balancers(kgo.RangeBalancer())},
}

func franzClient(address string, settings []string, options ...kgo.Opt) *kgo.Client {
	for _, setting := range settings {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "heartbeat.interval.ms":
			options = append(options, kgo.HeartbeatInterval(milliseconds(value)))
		default:
			fixed, known := franzSettings[setting]
			if !known {
				unknown(setting)
			}
			options = append(options, fixed...)
		}
	}
	return must(kgo.NewClient(append(options, kgo.SeedBrokers(address))...))
}

func (franz) produce(address, topic, setting string, records []record) {
	client := franzClient(address, []string{setting},
		kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	var own []*kgo.Record
	for _, r := range records {
		next := &kgo.Record{Topic: topic, Partition: r.partition, Key: r.key, Value: r.value}
		for _, h := range r.headers {
			next.Headers = append(next.Headers, kgo.RecordHeader{Key: h.key, Value: h.value})
		}
		own = append(own, next)
	}
	check(client.ProduceSync(context.Background(), own...).FirstErr())
}

func (franz) consume(address string, partitions map[string][]int32, out chan<- record) {
	starts := map[string]map[int32]kgo.Offset{}
	for topic, indexes := range partitions {
		starts[topic] = map[int32]kgo.Offset{}
		for _, index := range indexes {
			starts[topic][index] = kgo.NewOffset().AtStart()
		}
	}
	client := franzClient(address, nil, kgo.ConsumePartitions(starts))
	for {
		fetches := client.PollFetches(context.Background())
		for _, fetched := range must(fetches.Records(), fetches.Err()) {
			out <- fromFranz(fetched)
		}
	}
}

func (franz) join(stop context.Context, address, group, topic string, settings []string) {
	options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic)}
	if strings.HasPrefix(topic, "^") {
		options = append(options, kgo.ConsumeRegex())
	}
	client := franzClient(address, settings, options...)
	defer client.Close()
	for stop.Err() == nil {
		fetches := client.PollFetches(stop)
		if stop.Err() == nil {
			check(fetches.Err())
		}
		fetches.EachRecord(func(fetched *kgo.Record) { fmt.Println(fromFranz(fetched)) })
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

func fromFranz(r *kgo.Record) record {
	converted := record{r.Topic, r.Partition, r.Offset, r.Timestamp, r.Key, r.Value, nil}
	for _, h := range r.Headers {
		converted.headers = append(converted.headers, header{h.Key, h.Value})
	}
	return converted
}
