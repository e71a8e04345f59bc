package main

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxPolled = 200

func poll(from func(context.Context, int) kgo.Fetches) []*kgo.Record {
	brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	fetches := from(brief, maxPolled)
	for _, failure := range fetches.Errors() {
		if !errors.Is(failure.Err, context.DeadlineExceeded) {
			complain(failure.Err)
			// A damaged batch is served again at once.
			time.Sleep(100 * time.Millisecond)
		}
	}
	return fetches.Records()
}

func emitRead(record *kgo.Record) {
	key, err := strconv.ParseUint(string(record.Key), 10, 32)
	if err == nil && len(record.Headers) == 1 {
		if id := string(record.Headers[0].Value); bytes.Equal(record.Value, valueOf(id)) {
			emit("read", placeOf(record), record.Offset, id, key)
			return
		}
	}
	emit("garbled", placeOf(record), record.Offset)
}

func assignment() kgo.Opt {
	starts := map[string]map[int32]kgo.Offset{}
	for _, start := range orders.Reads {
		if starts[start.Topic] == nil {
			starts[start.Topic] = map[int32]kgo.Offset{}
		}
		starts[start.Topic][start.Partition] = kgo.NewOffset().At(start.Offset)
	}
	return kgo.ConsumePartitions(starts)
}

func read() {
	client := connect(assignment())
	for !stopping.Load() {
		for _, record := range poll(client.PollRecords) {
			emitRead(record)
		}
	}
}

func membership() []kgo.Opt {
	protocol := kgo.Balancers(kgo.RangeBalancer())
	if orders.Protocol == "consumer" {
		protocol = kgo.ServerSideBalancer()
	}
	return []kgo.Opt{
		protocol,
		kgo.ConsumerGroup(orders.Group),
		kgo.ConsumeTopics(orders.Reads[0].Topic),
		kgo.SessionTimeout(4 * time.Second),
		kgo.RebalanceTimeout(10 * time.Second),
		kgo.HeartbeatInterval(500 * time.Millisecond),
		kgo.FetchMinBytes(16 << 10),
	}
}

func join() {
	rewind := func(context.Context, *kgo.Client, map[string][]int32) { emit("rewind") }
	client := connect(append(membership(),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(rewind),
		kgo.OnPartitionsLost(rewind),
	)...)
	for !stopping.Load() {
		if records := poll(client.PollRecords); len(records) > 0 {
			for _, record := range records {
				emitRead(record)
			}
			commit(client, records)
		}
		client.AllowRebalance()
		time.Sleep(100 * time.Millisecond)
	}
}

// commit looks at the offsets first, because it would cover up the loss of the commit before it.
func commit(client *kgo.Client, records []*kgo.Record) {
	offsets := nextOffsets(records)
	fetchOffsets(client, orders.Group, offsets)
	for _, next := range offsets {
		emit("offer", orders.Group, next, next.Offset)
	}
	if err := client.CommitRecords(ctx, records...); err != nil {
		complain(err)
		return
	}
	for _, next := range offsets {
		emit("stored", orders.Group, next, next.Offset)
	}
}

// nextOffsets takes records of one topic.
func nextOffsets(records []*kgo.Record) []place {
	next := map[int32]place{}
	for _, record := range records {
		next[record.Partition] = place{record.Topic, record.Partition, record.Offset + 1}
	}
	return slices.Collect(maps.Values(next))
}

// fetchOffsets takes partitions of one topic, and reports whether it learned of them all.
func fetchOffsets(client *kgo.Client, group string, partitions []place) bool {
	topic := kmsg.OffsetFetchRequestTopic{Topic: partitions[0].Topic}
	for _, it := range partitions {
		topic.Partitions = append(topic.Partitions, it.Partition)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.Topics = group, []kmsg.OffsetFetchRequestTopic{topic}
	request.RequireStable = true
	emit("ask")
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		complain(err)
		return false
	}
	told := 0
	for _, answers := range response.Topics {
		for _, it := range answers.Partitions {
			if it.ErrorCode == 0 {
				emit("told", group, place{topic.Topic, it.Partition, 0}, it.Offset)
				told++
			}
		}
	}
	return told == len(partitions)
}
