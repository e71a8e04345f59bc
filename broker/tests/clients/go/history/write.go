package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxUnanswered      = 32
	transactionTimeout = 8 * time.Second
	abortOneIn         = 4
)

// valueOf follows from the id, so that a reader can tell whether a value is intact.
func valueOf(id string) []byte {
	_, digits, _ := strings.Cut(id, ".")
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || number%16 == 15 {
		return nil
	}
	return []byte(strings.Repeat(id, 1+int(number%6)))
}

type sender struct {
	client     *kgo.Client
	sent       int
	unanswered sync.WaitGroup
	failed     atomic.Bool
}

// send calls answered with the outcome. source is the partition and offset of a copy's original.
func (s *sender) send(to place, answered func(error), source ...any) {
	number := s.sent
	s.sent++
	id := fmt.Sprintf("%d.%d", orders.Process, number)
	// Keys go out of use, so that compaction has to keep their last records for good.
	key := time.Now().Unix()/5%100_000*16 + random.Int64N(16)
	emit(append([]any{"send", number, to, key}, source...)...)
	record := &kgo.Record{
		Topic:     to.Topic,
		Partition: to.Partition,
		Key:       strconv.AppendInt(nil, key, 10),
		Value:     valueOf(id),
		Headers:   []kgo.RecordHeader{{Key: "id", Value: []byte(id)}},
	}
	s.unanswered.Add(1)
	s.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		defer s.unanswered.Done()
		if err == nil {
			emit("ack", number, to, record.Offset)
		}
		answered(err)
	})
}

func (s *sender) sendInTransaction(source ...any) {
	s.send(orders.Writes[random.IntN(len(orders.Writes))], func(err error) {
		if err != nil {
			complain(err)
			s.failed.Store(true)
		}
	}, source...)
}

// decide waits for the transaction's writes, and announces how it is to end.
func (s *sender) decide() kgo.TransactionEndTry {
	s.unanswered.Wait()
	if s.failed.Swap(false) || random.IntN(abortOneIn) == 0 {
		emit("abort")
		return kgo.TryAbort
	}
	emit("commit")
	return kgo.TryCommit
}

func emitOutcome(committed bool) {
	emit(map[bool]string{true: "committed", false: "aborted"}[committed])
}

func write() {
	s := sender{client: connect()}
	// For each partition, so that one without a leader does not hold up the rest.
	unanswered := make([]atomic.Int32, len(orders.Writes))
	for !stopping.Load() {
		if index := random.IntN(len(unanswered)); unanswered[index].Load() < maxUnanswered {
			unanswered[index].Add(1)
			s.send(orders.Writes[index], func(err error) {
				check(err)
				unanswered[index].Add(-1)
			})
		}
		rest(50 * time.Millisecond)
	}
	s.unanswered.Wait()
}

func transactional(more ...kgo.Opt) []kgo.Opt {
	return append(more, kgo.TransactionalID(orders.Name), kgo.TransactionTimeout(transactionTimeout))
}

func transact() {
	s := sender{client: connect(transactional()...)}
	for !stopping.Load() {
		check(s.client.BeginTransaction())
		emit("begin")
		for range 2 + random.IntN(4) {
			s.sendInTransaction()
			rest(80 * time.Millisecond)
		}
		try := s.decide()
		check(s.client.EndTransaction(ctx, try))
		emitOutcome(bool(try))
	}
}

func copyRecords() {
	session, err := kgo.NewGroupTransactSession(options(transactional(membership()...)...)...)
	check(err)
	s := sender{client: session.Client()}
	// Fences a predecessor now: until then its offsets are pending, and no record arrives.
	_, _, err = s.client.ProducerID(ctx)
	check(err)
	for !stopping.Load() {
		originals := poll(session.PollRecords)
		if len(originals) == 0 {
			continue
		}
		fetchOffsets(s.client, orders.Group, nextOffsets(originals))
		check(session.Begin())
		emit("begin")
		for _, original := range originals {
			s.sendInTransaction(placeOf(original), original.Offset)
		}
		for _, next := range nextOffsets(originals) {
			emit("offer", orders.Group, next, next.Offset)
		}
		committed, err := session.End(ctx, s.decide())
		check(err)
		emitOutcome(committed)
		rest(100 * time.Millisecond)
	}
}
