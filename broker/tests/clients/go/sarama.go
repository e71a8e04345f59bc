package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

type saramaLibrary struct{}

func saramaConfig(settings ...string) *sarama.Config {
	config := sarama.NewConfig()
	group := &config.Consumer.Group
	for _, setting := range settings {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "":
		case "compression.type":
			check(config.Producer.Compression.UnmarshalText([]byte(value)))
		case "acks":
			config.Producer.RequiredAcks = sarama.RequiredAcks(must(strconv.Atoi(value)))
		case "enable.idempotence":
			config.Producer.Idempotent = true
			config.Producer.RequiredAcks = sarama.WaitForAll
			config.Net.MaxOpenRequests = 1
		case "group.instance.id":
			group.InstanceId = value
		case "heartbeat.interval.ms":
			group.Heartbeat.Interval = milliseconds(value)
		default:
			if setting != "partition.assignment.strategy=cooperative-sticky" {
				unknown(setting)
			}
			group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
		}
	}
	return config
}

func (saramaLibrary) produce(address, topic, setting string, records []record) {
	config := saramaConfig(setting)
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	producer := must(sarama.NewSyncProducer([]string{address}, config))
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		next := &sarama.ProducerMessage{Topic: topic, Partition: r.partition,
			Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)}
		for _, h := range r.headers {
			next.Headers = append(next.Headers, sarama.RecordHeader{Key: []byte(h.key), Value: h.value})
		}
		messages = append(messages, next)
	}
	check(producer.SendMessages(messages))
	check(producer.Close())
}

// A partition joins the fetch that follows the one in flight, so each is started on its own.
func (saramaLibrary) consume(address string, partitions map[string][]int32, out chan<- record) {
	consumer := must(sarama.NewConsumer([]string{address}, saramaConfig()))
	for topic, indexes := range partitions {
		for _, index := range indexes {
			go func() {
				for message := range must(consumer.ConsumePartition(topic, index, sarama.OffsetOldest)).Messages() {
					out <- fromSarama(message)
				}
			}()
		}
	}
}

func (saramaLibrary) join(stop context.Context, address, group, topic string, settings []string) {
	config := saramaConfig(settings...)
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	member := must(sarama.NewConsumerGroup([]string{address}, group, config))
	for {
		err := member.Consume(stop, []string{topic}, saramaHandler{})
		if stop.Err() != nil {
			break
		}
		// This client leaves it to its caller to try again when a coordinator is lost.
		if err != nil {
			log.Print(err)
		}
	}
	check(member.Close())
}

type saramaHandler struct{}

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		fmt.Println(fromSarama(message))
	}
	return nil
}

func fromSarama(m *sarama.ConsumerMessage) record {
	converted := record{m.Topic, m.Partition, m.Offset, m.Timestamp, m.Key, m.Value, nil}
	for _, h := range m.Headers {
		converted.headers = append(converted.headers, header{string(h.Key), h.Value})
	}
	return converted
}
