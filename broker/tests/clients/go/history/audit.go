package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	earliest, latest               = -2, -1
	readUncommitted, readCommitted = 0, 1
)

// audit waits for every transaction to end, and then reads all offsets and records.
func audit() {
	admin := connect()
	ends := map[string]int64{}
	for _, partition := range orders.Reads {
		ends[partition.String()] = stableEnd(admin, partition)
	}
	for group, partitions := range orders.Offsets {
		for !fetchOffsets(admin, group, partitions) {
			time.Sleep(250 * time.Millisecond)
		}
	}
	readUpTo(ends)
	// Retention goes on, so only what is there after the reading had to be found.
	for _, partition := range orders.Reads {
		start := listOffset(admin, partition, earliest, readUncommitted)
		emit("bounds", partition, start, ends[partition.String()])
	}
}

func stableEnd(client *kgo.Client, partition place) int64 {
	for {
		end := listOffset(client, partition, latest, readUncommitted)
		stable := listOffset(client, partition, latest, readCommitted)
		if stable >= end {
			return end
		}
		complain(fmt.Errorf("%v ends at %d, and has a transaction open at %d", partition, end, stable))
		time.Sleep(500 * time.Millisecond)
	}
}

func readUpTo(ends map[string]int64) {
	unfinished := map[string]int64{}
	for partition, end := range ends {
		if end > 0 {
			unfinished[partition] = end
		}
	}
	// A log may end in a marker.
	client := connect(assignment(), kgo.KeepControlRecords())
	for len(unfinished) > 0 {
		for _, record := range poll(client.PollRecords) {
			partition := placeOf(record).String()
			if record.Offset < ends[partition] && !record.Attrs.IsControl() {
				emitRead(record)
			}
			if record.Offset+1 >= ends[partition] {
				delete(unfinished, partition)
			}
		}
	}
}

func listOffset(client *kgo.Client, of place, timestamp int64, isolation int8) int64 {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = of.Partition, timestamp
	for {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		request.Topics = []kmsg.ListOffsetsRequestTopic{
			{Topic: of.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
		}
		response, err := request.RequestWith(ctx, client)
		if err == nil {
			answer := response.Topics[0].Partitions[0]
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				return answer.Offset
			}
		}
		complain(fmt.Errorf("%v: %w", of, err))
		time.Sleep(250 * time.Millisecond)
	}
}
