package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func (kafkaGo) produce(address, topic, setting string, records []record) {
	writer := &kafka.Writer{
		Addr:                   kafka.TCP(address),
		Topic:                  topic,
		AllowAutoTopicCreation: true,
		Balancer:               kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
		// By default every write that does not fill its batch waits a second.
		BatchTimeout: 10 * time.Millisecond,
	}
	switch key, value, _ := strings.Cut(setting, "="); key {
	case "":
	case "compression.type":
		check(writer.Compression.UnmarshalText([]byte(value)))
	case "acks":
		check(writer.RequiredAcks.UnmarshalText([]byte(value)))
	default:
		unknown(setting)
	}
	var messages []kafka.Message
	for _, r := range records {
		next := kafka.Message{Partition: int(r.partition), Key: r.key, Value: r.value}
		for _, h := range r.headers {
			next.Headers = append(next.Headers, kafka.Header{Key: h.key, Value: h.value})
		}
		messages = append(messages, next)
	}
	check(writer.WriteMessages(context.Background(), messages...))
	check(writer.Close())
}

func (kafkaGo) consume(address string, partitions map[string][]int32, out chan<- record) {
	for topic, indexes := range partitions {
		for _, index := range indexes {
			reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{address}, Topic: topic, Partition: int(index)})
			go func() {
				for {
					out <- fromKafkaGo(must(reader.ReadMessage(context.Background())))
				}
			}()
		}
	}
}

func (kafkaGo) join(stop context.Context, address, group, topic string, settings []string) {
	for _, setting := range settings {
		unknown(setting)
	}
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{address}, GroupID: group, Topic: topic})
	for {
		message, err := reader.ReadMessage(stop)
		if stop.Err() != nil {
			break
		}
		fmt.Println(fromKafkaGo(must(message, err)))
	}
	check(reader.Close())
}

func fromKafkaGo(m kafka.Message) record {
	converted := record{m.Topic, int32(m.Partition), m.Offset, m.Time, m.Key, m.Value, nil}
	for _, h := range m.Headers {
		converted.headers = append(converted.headers, header{h.Key, h.Value})
	}
	return converted
}
