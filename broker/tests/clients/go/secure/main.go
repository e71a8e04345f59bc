// Command secure does, with franz-go, the jobs that ../../../security/clients.rs describes.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch err := attempt(strings.Split(lines.Text(), "\t")); {
		case err == nil:
			fmt.Println("served")
		case errors.Is(err, kerr.SaslAuthenticationFailed):
			fmt.Println("refused")
		default:
			fmt.Println(err)
		}
	}
}

func attempt(job []string) error {
	topic, user, password := job[1], job[6], job[7]
	options := []kgo.Opt{kgo.SeedBrokers(job[0]), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic),
		kgo.ProducerBatchCompression(kgo.NoCompression())}
	if strings.HasSuffix(job[2], "SSL") {
		config, err := tlsConfig(job[3], job[4])
		if err != nil {
			return err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	if mechanism, found := mechanisms[job[5]]; found {
		options = append(options, kgo.SASL(mechanism))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	return roundTrip(context.Background(), client, topic)
}

func tlsConfig(truststore, keystore string) (*tls.Config, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	authorities, err := os.ReadFile(truststore)
	config.RootCAs.AppendCertsFromPEM(authorities)
	if err != nil || keystore == "" {
		return config, err
	}
	own, err := tls.LoadX509KeyPair(keystore, keystore)
	config.Certificates = []tls.Certificate{own}
	return config, err
}

func roundTrip(ctx context.Context, client *kgo.Client, topic string) error {
	if err := client.Ping(ctx); err != nil {
		return err
	}
	value := bytes.Repeat([]byte("0123456789"), 30_000)
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr(); err != nil {
		return err
	}
	fetches := client.PollFetches(ctx)
	if records := fetches.Records(); len(records) != 1 || !bytes.Equal(records[0].Value, value) {
		return errors.Join(errors.New("garbled"), fetches.Err())
	}
	return nil
}
