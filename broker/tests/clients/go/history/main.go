// Command history is a client of the fault harness on franz-go. It takes its orders as
// bench/src/faults/history/roster.rs describes them, and prints the events of event.rs there.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	surgeTime = 500 * time.Millisecond
	stopTime  = 3 * time.Second
)

type place struct {
	Topic     string
	Partition int32
	Offset    int64
}

func (p place) String() string {
	return fmt.Sprintf("%s/%d", p.Topic, p.Partition)
}

func placeOf(record *kgo.Record) place {
	return place{record.Topic, record.Partition, record.Offset}
}

var orders struct {
	Process   int
	Seed      uint64
	Bootstrap []string
	Role      string
	Name      string
	Group     string
	Protocol  string
	Reads     []place
	Writes    []place
	Offsets   map[string][]place
}

var (
	ctx      = context.Background()
	random   *rand.Rand
	stopping atomic.Bool
	surgeEnd atomic.Int64
)

func main() {
	check(json.Unmarshal([]byte(os.Args[1]), &orders))
	log.SetPrefix(fmt.Sprintf("%d %s ", orders.Process, orders.Name))
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	random = rand.New(rand.NewPCG(orders.Seed, 0))
	go obey()
	map[string]func(){
		"writer":     write,
		"transactor": transact,
		"copier":     copyRecords,
		"member":     join,
		"reader":     read,
		"auditor":    audit,
	}[orders.Role]()
}

// obey starts a surge for each line of input, and ends the program after the last.
func obey() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		surgeEnd.Store(time.Now().Add(surgeTime).UnixNano())
	}
	stopping.Store(true)
	time.Sleep(stopTime)
	os.Exit(1)
}

// rest sleeps for the given time on average, and hardly at all during a surge.
func rest(average time.Duration) {
	const step = 25 * time.Millisecond
	for left := time.Duration(random.Int64N(int64(2 * average))); left > 0; left -= step {
		if time.Now().UnixNano() < surgeEnd.Load() {
			time.Sleep(2 * time.Millisecond)
			return
		}
		time.Sleep(min(left, step))
	}
}

// emit uses one write, which keeps the line whole in a pipe that all clients share.
func emit(words ...any) {
	fmt.Println(append([]any{orders.Process}, words...)...)
}

func complain(err error) {
	emit("error", fmt.Sprintf("%.300s", strings.ReplaceAll(err.Error(), "\n", " ")))
}

func check(err error) {
	if err != nil {
		complain(err)
		os.Exit(1)
	}
}

func options(more ...kgo.Opt) []kgo.Opt {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()}
	return append([]kgo.Opt{
		kgo.SeedBrokers(orders.Bootstrap...),
		kgo.ClientID(fmt.Sprintf("%s-%d", orders.Name, orders.Process)),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string {
			return log.Prefix() + time.Now().Format("15:04:05.000 ")
		})),
		kgo.DialTimeout(2 * time.Second),
		kgo.RequestTimeoutOverhead(3 * time.Second),
		kgo.RetryBackoffFn(func(tries int) time.Duration {
			return time.Duration(min(tries+1, 10)) * 50 * time.Millisecond
		}),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(codecs[random.IntN(len(codecs))]),
		kgo.ProduceRequestTimeout(3 * time.Second),
		kgo.UnknownTopicRetries(-1),
		// Otherwise it sends its records again under a new epoch, which may duplicate them.
		kgo.StopProducerOnDataLossDetected(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(250 * time.Millisecond),
	}, more...)
}

func connect(more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(options(more...)...)
	check(err)
	return client
}
