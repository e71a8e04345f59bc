// Command client puts a Go library, which its first argument names, behind the interface that
// ../programs.rs describes.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const null = "NULL"

type header struct {
	key   string
	value []byte
}

type record struct {
	topic      string
	partition  int32
	offset     int64
	timestamp  time.Time
	key, value []byte
	headers    []header
}

// A library takes settings under the Java client's names.
type library interface {
	produce(address, topic, setting string, records []record)
	// consume sends the records of these partitions to out, until the process ends.
	consume(address string, partitions map[string][]int32, out chan<- record)
	// join prints what it reads as a member of the group, and leaves when stop is done.
	join(stop context.Context, address, group, topic string, settings []string)
}

var libraries = map[string]library{"franz-go": franz{}, "sarama": saramaLibrary{}, "kafka-go": kafkaGo{}}

func main() {
	client, command, address, rest := libraries[os.Args[1]], os.Args[2], os.Args[3], os.Args[4:]
	switch command {
	case "produce":
		var records []record
		for line := range strings.Lines(string(must(io.ReadAll(os.Stdin)))) {
			records = append(records, parse(strings.TrimSuffix(line, "\n")))
		}
		for _, job := range rest {
			topic, setting, _ := strings.Cut(job, ",")
			client.produce(address, topic, setting, records)
		}
	case "consume":
		partitions, records := map[string][]int32{}, make(chan record)
		for _, name := range rest[1:] {
			topic, index, _ := strings.Cut(name, ":")
			partitions[topic] = append(partitions[topic], int32(must(strconv.Atoi(index))))
		}
		go client.consume(address, partitions, records)
		for range must(strconv.Atoi(rest[0])) {
			fmt.Println(<-records)
		}
	case "join":
		stop, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer release()
		client.join(stop, address, rest[0], rest[1], rest[2:])
	}
}

func parse(line string) record {
	fields := strings.Split(line, "\t")
	parsed := record{partition: int32(must(strconv.Atoi(fields[0]))), key: read(fields[1]), value: read(fields[2])}
	for _, pair := range strings.Split(fields[3], ",") {
		if key, value, found := strings.Cut(pair, "="); found {
			parsed.headers = append(parsed.headers, header{key, read(value)})
		}
	}
	return parsed
}

func (r record) String() string {
	var headers []string
	for _, header := range r.headers {
		headers = append(headers, header.key+"="+show(header.value))
	}
	return fmt.Sprintf("%s\t%d\t%d\t%d\t%s\t%s\t%s", r.topic, r.offset, r.timestamp.UnixMilli(),
		r.partition, show(r.key), show(r.value), strings.Join(headers, ","))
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

func milliseconds(text string) time.Duration {
	return must(time.ParseDuration(text + "ms"))
}

func unknown(setting string) {
	log.Fatalf("unknown setting %q", setting)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
