//! `spliceway log`: looking at a partition's files without a broker.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use spliceway_protocol::batch::{BatchHeader, Codec, Record, TimestampType};
use spliceway_storage::Aborted;
use spliceway_storage::disk::{Disk, RealDisk};
use spliceway_storage::inspect::{self, Finding, Item, Totals};

use super::Failure;
use super::count::Count;

pub(super) fn command() -> Command {
    let paths = Arg::new("PATH").required(true).num_args(1..).value_parser(value_parser!(PathBuf));
    let dump = Command::new("dump")
        .about("List the batches or entries of log files")
        .arg(paths.clone().help("A .log, .index, .timeindex or .snapshot file, or a partition"))
        .arg(
            Arg::new("records")
                .long("records")
                .action(ArgAction::SetTrue)
                .help("List each batch's records too, with their keys, values and headers"),
        );
    let verify = Command::new("verify")
        .about("Check log files for damage, and exit with 1 if there is any")
        .arg(paths.help("A log file, a partition's directory or a data directory"));
    Command::new("log")
        .about("Inspect log files, without changing or locking them")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([dump, verify])
}

pub(super) fn run(arguments: &ArgMatches) -> Result<(), Failure> {
    let (name, arguments) = arguments.subcommand().expect("a subcommand is required");
    let paths = paths(arguments).map_err(Failure::Usage)?;
    let disk: Arc<dyn Disk> =
        Arc::new(RealDisk::new().map_err(|error| Failure::Run(error.into()))?);
    let outcome = match name {
        "dump" => dump(&disk, &paths, arguments.get_flag("records")),
        _ => verify(&disk, &paths),
    };
    outcome.map_err(Failure::Run)
}

/// In full, since a partition is known by its directory's name and judged by its parent's files.
fn paths(arguments: &ArgMatches) -> anyhow::Result<Vec<PathBuf>> {
    let resolve = |path: &PathBuf| {
        path.canonicalize().with_context(|| format!("cannot open {}", path.display()))
    };
    arguments.get_many("PATH").into_iter().flatten().map(resolve).collect()
}

fn dump(disk: &Arc<dyn Disk>, paths: &[PathBuf], with_records: bool) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut bad_batches = 0;
    for path in paths {
        inspect::dump(disk, path, with_records, |item| {
            bad_batches += u64::from(matches!(item, Item::Batch { crc_matches: false, .. }));
            anyhow::Ok(write_item(&mut out, item)?)
        })?;
    }
    out.flush()?;
    if bad_batches > 0 {
        bail!("found {} with a wrong CRC", Count(bad_batches, "batch", "batches"));
    }
    Ok(())
}

fn write_item(out: &mut impl Write, item: Item<'_>) -> io::Result<()> {
    match item {
        Item::File(path) => write!(out, "# {}", path.display()),
        Item::Batch { position, header, crc_matches } => {
            write!(out, "position={position} ")?;
            write_batch(out, header)?;
            write!(out, " crc={}", if crc_matches { "ok" } else { "WRONG" })
        }
        Item::Record { record, batch } => write_record(out, &record, batch),
        Item::OffsetEntry { offset, position } => {
            write!(out, "offset={offset} position={position}")
        }
        Item::TimeEntry { timestamp, offset } => {
            write!(out, "timestamp={timestamp} offset={offset}")
        }
        Item::Aborted(Aborted { producer, first, marker, stable }) => {
            write!(out, "producer={producer} aborted={first}-{marker} last-stable={stable}")
        }
        Item::Producer {
            id,
            epoch,
            last_sequence,
            base_offset,
            last_offset,
            timestamp,
            transaction_start,
        } => {
            write!(
                out,
                "producer={id} producer-epoch={epoch} last-sequence={last_sequence} \
                 offsets={base_offset}-{last_offset} timestamp={timestamp}"
            )?;
            transaction_start.map_or(Ok(()), |first| write!(out, " transaction-from={first}"))
        }
    }?;
    writeln!(out)
}

fn write_batch(out: &mut impl Write, batch: &BatchHeader) -> io::Result<()> {
    let (first, last, records) = (batch.base_offset, batch.last_offset(), batch.record_count);
    let codec = batch.codec().map_or("unknown", Codec::name);
    write!(out, "offsets={first}-{last} records={records} bytes={} codec={codec}", batch.size())?;
    match batch.timestamp_type() {
        TimestampType::CreateTime => write!(out, " create-time={}", batch.max_timestamp)?,
        TimestampType::LogAppendTime => write!(out, " append-time={}", batch.max_timestamp)?,
    }
    if let Some(epoch) = batch.leader_epoch {
        write!(out, " leader-epoch={epoch}")?;
    }
    if let Some(id) = batch.producer() {
        let (epoch, sequence) = (batch.producer_epoch, batch.base_sequence);
        write!(out, " producer={id} producer-epoch={epoch} sequence={sequence}")?;
    }
    if let Some(horizon_ms) = batch.delete_horizon() {
        write!(out, " delete-horizon={horizon_ms}")?;
    }
    let flags = [(batch.is_transactional(), "transactional"), (batch.is_control(), "control")];
    flags.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, flag)| write!(out, " {flag}"))
}

fn write_record(out: &mut impl Write, record: &Record<'_>, batch: &BatchHeader) -> io::Result<()> {
    write!(out, "  offset={} timestamp={}", record.offset, record.timestamp_in(batch))?;
    write!(out, " key={} value={}", Quoted(record.key), Quoted(record.value))?;
    let mut headers = record.headers.into_iter();
    headers
        .try_for_each(|(key, value)| write!(out, " header={}:{}", Quoted(Some(key)), Quoted(value)))
}

fn verify(disk: &Arc<dyn Disk>, paths: &[PathBuf]) -> anyhow::Result<()> {
    // The exit status is the verdict, so the check goes on when nobody reads the lines.
    let mut written = Ok(());
    let mut say = |line: fmt::Arguments<'_>| {
        if written.is_ok() {
            written = writeln!(io::stdout(), "{line}");
        }
    };
    let mut faults = 0;
    for path in paths {
        let totals = inspect::verify(disk, path, |Finding { path, position, text, is_damage }| {
            faults += u64::from(is_damage);
            let label = if is_damage { "damage" } else { "note" };
            say(format_args!("{label}: {} at position {position}: {text}", path.display()));
        })?;
        let Totals { segments, batches, records, snapshots } = totals;
        say(format_args!(
            "{}: checked {}, {}, {} and {}",
            path.display(),
            Count(segments, "segment", "segments"),
            Count(batches, "batch", "batches"),
            Count(records, "record", "records"),
            Count(snapshots, "snapshot", "snapshots"),
        ));
    }
    if faults > 0 {
        bail!("found damage in {}", Count(faults, "place", "places"));
    }
    say(format_args!("no damage found"));
    Ok(written?)
}

/// Bytes from a client, with nothing left that a terminal would act on.
struct Quoted<'a>(Option<&'a [u8]>);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else {
            return f.write_str("null");
        };
        f.write_str("\"")?;
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\'' => f.write_str("'")?,
                    _ if character.is_ascii() => (character as u8).escape_ascii().fmt(f)?,
                    _ => character.escape_debug().fmt(f)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        f.write_str("\"")
    }
}
