//! Where Spliceway differs from Kafka on purpose. `docs/compatibility.md` lists the same.

/// Each pattern matches whole lines of the report, with `*` for any text.
const INTENDED: &[&str] = &[
    // What is not there yet is not advertised: coordinators, feature levels, loggers by name.
    "versions::negotiation: * api_keys[*] is absent, *",
    "versions::negotiation: *_features[*] is absent, *",
    "versions::negotiation: * api_keys[28] max_version is 5, in Kafka 6",
    "cluster::listings: * config_resources[8 1] is absent, *",
    // Kafka sets this for the cluster as part of one of those features, eligible leader replicas.
    "* configs[min.insync.replicas] *source is 5, in Kafka 3",
    "* configs[min.insync.replicas] synonyms[1] is absent, *",
    //
    // A feature has only one level. Kafka's start at 0, which it cannot say before version 4.
    "versions::negotiation: * supported_features[*] min_version is *, in Kafka 0",
    "versions::negotiation: hello v3: supported_features[*] is {*}, in Kafka absent",
    //
    // A setting that would have no effect is refused rather than ignored, and is not described.
    "configs::values: compression.lz4.level=* is Err(INVALID_CONFIG), *",
    "configs::values: file.delete.delay.ms=* is Err(INVALID_CONFIG), *",
    "configs::values: preallocate=true: is Err(INVALID_CONFIG), *",
    "* configs[compression.lz4.level] is absent, *",
    "* configs[file.delete.delay.ms] is absent, *",
    "* configs[max.decompressed.message.bytes] is absent, *",
    "* configs[remote.copy.lag.*] is absent, *",
    "* configs[local.retention.*] synonyms[0] is absent, *",
    "* configs[preallocate] synonyms[0] is absent, *",
    //
    // Of the broker's settings, only the defaults of topics change at run time, and "never" is a
    // default like any other.
    "* configs[flush.ms] synonyms[0] is {name=\"log.flush.interval.ms\" source=5 *",
    "* configs[log.cleaner.backoff.ms] read_only is true, *",
    //
    // Segments may be as small as 1 KiB, so that retention and compaction can be tried at once.
    "configs::values: segment.bytes=1024: is Ok(*",
    //
    // Metadata waits for a topic that it creates. Some clients give up on Kafka's first answer.
    "topics::automatic_creation: first mention * error_code is NONE, *",
    "topics::automatic_creation: first mention * partitions[0] is {error_code=NONE *",
    "topics::automatic_creation: first mention * topic_id is other-id, *",
    //
    // Where Kafka fails with an internal exception, Spliceway names the fault or does the obvious.
    "batches::* error_code is INVALID_RECORD, in Kafka UNKNOWN_SERVER_ERROR",
    "batches::* error_code is CORRUPT_MESSAGE, in Kafka UNKNOWN_SERVER_ERROR",
    "configs::* error_code is INVALID_REQUEST, in Kafka UNKNOWN_SERVER_ERROR",
    "versions::malformed_frames: a null name: is *error_code=INVALID_REQUEST*, in Kafka Closed",
    "fetch::limits: negative limits*",
    "*: an unknown isolation level: *",
    //
    // No reader gets a batch that it cannot follow. Kafka stores misnumbered records as they are
    // if they are uncompressed, and does not check the lengths of compressed ones.
    "batches::numbering: *",
    "batches::records: a length too *, gzip*",
    //
    // Each entry of a request for data gets its own answer, even an empty or a repeated one. Of two
    // batches for one partition, Kafka silently drops the first.
    "produce::destinations: *a partition twice*",
    "offsets::odd_lookups: a partition twice: *' is {error_code=INVALID_REQUEST *",
    "*: no partitions: topics[*] is {* partitions={}*}, in Kafka absent",
    //
    // A resource that is named twice is refused once, in every administrative API.
    "topics::deletion: once by name and once by id: * topic_id is no-id, *",
    "configs::edit: a topic twice: responses[*]' is absent, *",
    //
    // A lookup names only what exists: a record that can be read and has a timestamp, or an epoch.
    "offsets::epoch_ends: epoch -2 * is -1, *",
    "offsets::lookups: *, from 11, lookup -3: * is -1, *",
    "offsets::odd_timestamps: no timestamps, lookup -3: * is -1, *",
    //
    // A node that runs alone has no cluster address. A new voter must have joined already, so it is
    // refused at once if it has not. The last voter, and an unknown kind of election, are refused
    // as what they are.
    "moving::quorum: plain v2: nodes[0] listeners[CONTROLLER] is absent, *",
    "moving::new_voters: a node that does not run: error_code is INVALID_REQUEST, *",
    "moving::leaving_voters: the only voter: error_code is INVALID_REQUEST, *",
    "moving::elections: type *, no topics: error_code is INVALID_REQUEST, in Kafka NONE",
    //
    // A fetch session belongs to its connection, so that shards share nothing. It knows a topic
    // only by its id, so a deleted topic is an unknown id.
    "fetch_sessions::another_connection: * error_code is FETCH_SESSION_ID_NOT_FOUND, *",
    "fetch_sessions::another_connection: * session_id is 0, *",
    "fetch_sessions::failing_partitions: a * error_code is UNKNOWN_TOPIC_ID, *",
    //
    // A member that waits for partitions is asked back sooner.
    "groups::* heartbeat_interval_ms is 500, in Kafka 5000",
    //
    // What is refused, or has not joined, changes no group.
    "groups::joining::bad_joins: no group was made, as a classic group: *",
    "groups::joining::leaving: a stays: error_code is NONE, *",
    //
    // A static member that returns with other topics would otherwise never be assigned them.
    "groups::static_members::returning: * c2 with another subscription joins: *",
    //
    // What a request to read names twice is answered once, which bounds the response.
    "groups::administration::describing: *]' is absent, *",
    "groups::commits::odd_fetches: odd partitions *[0]' is absent, *",
    "groups::commits::several_groups: *]' is absent, *",
    //
    // A producer that is fenced does not abort its successor's transaction.
    "transactions::transitions::*::init: open, from -1, leaves: is (\"Ongoing\", 1), *",
    "transactions::transitions::*::init: open, from +1*",
    "transactions::transitions::*::init: the log: *",
    //
    // A transactional batch must have a producer.
    "transactions::writing::impostors::*: no producer id: *",
    //
    // The time of a producer that has had a marker, and is in no transaction, is the broker's.
    "transactions::writing::impostors::* last_timestamp is now, *",
    //
    // A producer's last marker stays whole, where Kafka keeps only its header.
    "transactions::cleaning::spent_markers: * is [*\"7 p/4 abort\", *\"7 p/4 no marker\", *",
    "transactions::cleaning::spent_markers: * aborted_transactions[p] is {first_offset=6 *",
    //
    // The transactions topic is set up as the offsets topic is. Its records leave out what only
    // matters once a transaction ends, or a producer's epochs have run out.
    "transactions::administration::the_topic: compression.type: is Some(\"producer\"), *",
    "transactions::administration::the_topic: min.insync.replicas: is absent, *",
    "transactions::administration::its_records::* previous_producer_id is -1, in Kafka p",
    "transactions::administration::its_records::* client_transaction_version is 0, in Kafka 2",
];

pub fn covers(mismatch: &str) -> bool {
    INTENDED.iter().any(|pattern| matches(pattern, mismatch))
}

/// The patterns that excuse nothing any more.
pub fn unseen<'a>(
    mismatches: impl Iterator<Item = &'a String> + Clone,
) -> impl Iterator<Item = &'static str> {
    let unseen = move |pattern: &&str| !mismatches.clone().any(|line| matches(pattern, line));
    INTENDED.iter().copied().filter(unseen)
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|skipped| text.get(skipped..)).any(|rest| matches(pattern, rest))
}
