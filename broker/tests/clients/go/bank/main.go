// Command bank is a teller or an auditor on franz-go, as ../../../applications/transfers.rs
// describes them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxOrders  = 50
	abortEvery = 3
)

var ctx = context.Background()

func main() {
	role, bank := os.Args[1], os.Args[3]
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(os.Args[2], ",")...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	}
	if role == "audit" {
		audit(append(options, kgo.ConsumeTopics(bank+"-ledger")))
		return
	}
	protocol, name, timeoutMs, lifetime := os.Args[4], os.Args[5], number(os.Args[6]), number(os.Args[7])
	if protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	options = append(options,
		kgo.ConsumerGroup(bank),
		kgo.ConsumeTopics(bank+"-orders"),
		kgo.SessionTimeout(6*time.Second),
		kgo.HeartbeatInterval(300*time.Millisecond),
		kgo.DefaultProduceTopic(bank+"-ledger"),
		kgo.TransactionalID(name),
		kgo.TransactionTimeout(time.Duration(timeoutMs)*time.Millisecond),
	)
	// A session cannot go on once it has failed to reach a coordinator. Any other error is a fault.
	for {
		err := tell(lifetime, options)
		if _, unreachable := errors.AsType[net.Error](err); !unreachable && !errors.Is(err, io.EOF) {
			log.Fatal(err)
		}
		log.Print(err)
	}
}

func audit(options []kgo.Opt) {
	client, err := kgo.NewClient(options...)
	check(err)
	for {
		for _, entry := range records(client.PollFetches(ctx)) {
			fmt.Printf("%s %s\n", entry.Key, entry.Value)
		}
	}
}

func tell(lifetime int, options []kgo.Opt) error {
	session, err := kgo.NewGroupTransactSession(options...)
	check(err)
	defer session.Close()
	// Fences a predecessor now: until then its offsets are pending, and no order arrives.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for count := 1; ; count++ {
		var orders []*kgo.Record
		for len(orders) == 0 {
			orders = records(session.PollRecords(ctx, maxOrders))
		}
		if err := session.Begin(); err != nil {
			return err
		}
		debited := book(session, orders, true)
		if debited && lifetime > 0 && count >= lifetime {
			check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		commit := debited && count%abortEvery != 0 && book(session, orders, false)
		committed, err := session.End(ctx, kgo.TransactionEndTry(commit))
		if err != nil {
			return err
		}
		fmt.Println(map[bool]string{true: "committed", false: "aborted"}[committed])
	}
}

// book writes one side of each order, and reports whether all were acknowledged.
func book(session *kgo.GroupTransactSession, orders []*kgo.Record, debit bool) bool {
	var entries []*kgo.Record
	for _, order := range orders {
		fields := strings.Fields(string(order.Value))
		account, change := fields[2], fields[3]
		if debit {
			account, change = fields[1], "-"+change
		}
		entries = append(entries, kgo.KeyStringRecord(account, fields[0]+" "+change))
	}
	err := session.ProduceSync(ctx, entries...).FirstErr()
	if err != nil {
		log.Print(err)
	}
	return err == nil
}

func records(fetches kgo.Fetches) []*kgo.Record {
	if err := fetches.Err(); err != nil {
		log.Print(err)
	}
	return fetches.Records()
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
