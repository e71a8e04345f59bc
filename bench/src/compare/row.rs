//! From samples to medians, ratios and a verdict. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sample::{Sample, Samples, Side, median_of, spread_of};
use crate::workload::Workload;

/// A generator thread this busy may have held the broker back.
pub const GENERATOR_LIMIT: f64 = 0.9;
/// Where the floor misses the target, this share of the floor meets the row.
const NEAR_FLOOR: f64 = 0.85;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    /// How many times better `ours` is than `theirs`.
    pub fn ratio(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Higher => ours / theirs,
            Self::Lower => theirs / ours,
        }
    }
}

/// What a row measures, and what it aims for.
#[derive(Debug, Clone, Copy)]
pub struct Measure {
    pub unit: &'static str,
    pub better: Better,
    /// What is counted for each CPU-second. `None` where that would say nothing about the figure.
    pub work: Option<&'static str>,
    pub target: Option<f64>,
}

impl From<Workload> for Measure {
    fn from(workload: Workload) -> Self {
        use Better::{Higher, Lower};
        let (unit, better, work, target) = match workload {
            Workload::ProduceSmall => ("records/s", Higher, Some("records"), 10.0),
            Workload::ProduceKeyed => ("MB/s", Higher, Some("MB"), 4.0),
            Workload::ProduceBulk => ("MB/s", Higher, Some("MB"), 2.0),
            Workload::FetchBacklog => ("GB/CPU-s", Higher, Some("GB"), 1.5),
            Workload::Fanout => ("deliveries/CPU-s", Higher, Some("deliveries"), 5.0),
            Workload::Latency => ("p99 ms", Lower, Some("records"), 5.0),
            Workload::Start => ("s", Lower, Some("starts"), 50.0),
            Workload::Memory => ("MB", Lower, None, 10.0),
            Workload::Durable => ("records/s", Higher, Some("records"), 5.0),
            Workload::Replicated => ("MB/CPU-s", Higher, Some("MB"), 3.0),
            Workload::Drain => ("p99 ms", Lower, Some("MB"), 3.0),
            Workload::Tls => ("MB/CPU-s", Higher, Some("MB"), 2.0),
            Workload::ProduceCompressed => ("records/s", Higher, Some("records"), 2.0),
            Workload::Partitions => ("s", Lower, Some("partitions"), 10.0),
        };
        Self { unit, better, work, target: Some(target) }
    }
}

/// The medians of one quantity.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Figures {
    pub unit: String,
    pub better: Better,
    pub spliceway: Option<f64>,
    pub kafka: Option<f64>,
    /// How many times better than Kafka.
    pub ratio: Option<f64>,
    pub floor: Option<f64>,
    /// The range of a side's runs, as a share of their median.
    pub spread: BTreeMap<Side, f64>,
}

impl Figures {
    fn new(samples: &Samples, unit: String, better: Better, value: fn(&Sample) -> f64) -> Self {
        let median = |side| median_of(samples.get(&side)?, |sample| Some(value(sample)));
        let spread =
            samples.iter().filter_map(|(&side, runs)| Some((side, spread_of(runs, value)?)));
        let (spliceway, kafka) = (median(Side::Spliceway), median(Side::Kafka));
        let ratio = spliceway.zip(kafka).map(|(ours, theirs)| better.ratio(ours, theirs));
        let (floor, spread) = (median(Side::Floor), spread.collect());
        Self { unit, better, spliceway, kafka, ratio, floor, spread }
    }

    pub fn of(&self, side: Side) -> Option<f64> {
        match side {
            Side::Spliceway => self.spliceway,
            Side::Kafka => self.kafka,
            Side::Floor => self.floor,
        }
    }

    /// How many times better `ours` is than `theirs`, if both were measured.
    fn lead(&self, ours: Side, theirs: Side) -> Option<f64> {
        Some(self.better.ratio(self.of(ours)?, self.of(theirs)?))
    }

    fn verdict(&self, target: f64) -> Option<Verdict> {
        let floor_misses = self.lead(Side::Floor, Side::Kafka).is_some_and(|lead| lead < target);
        Some(match self.ratio? {
            ratio if ratio >= target => Verdict::Met,
            ratio if ratio < 1.0 => Verdict::Behind,
            _ if floor_misses && self.is_near_floor() && !self.floor_is_beaten() => {
                Verdict::NearFloor
            }
            _ => Verdict::Ahead,
        })
    }

    fn is_near_floor(&self) -> bool {
        self.lead(Side::Spliceway, Side::Floor).is_some_and(|share| share >= NEAR_FLOOR)
    }

    /// A floor that a broker beats is no bound, and excuses nothing.
    pub fn floor_is_beaten(&self) -> bool {
        let mut leads = [Side::Spliceway, Side::Kafka].into_iter();
        leads.any(|side| self.lead(side, Side::Floor).is_some_and(|lead| lead > 1.0))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Met,
    /// The floor itself misses the target, and Spliceway is within 15% of the floor.
    NearFloor,
    /// Better than Kafka, and short of the target.
    Ahead,
    Behind,
}

/// All that was measured for a row.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub runs: Samples,
    /// With the broker and the generator sharing all cores.
    pub shared_runs: Samples,
    pub kafka_settings: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub target: Option<f64>,
    pub verdict: Option<Verdict>,
    /// If so, the verdict rests on `per_cpu_second`.
    pub generator_limited: bool,
    pub per_cpu_second: Option<Figures>,
    pub shared: Option<Figures>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// For a row that is the worst of several loads, each of them.
    pub variants: Vec<Row>,
}

impl Row {
    pub fn new(name: String, measure: Measure, evidence: Evidence) -> Self {
        let own =
            |samples| Figures::new(samples, measure.unit.into(), measure.better, |it| it.figure);
        let per_cpu = |samples| {
            let unit = format!("{}/CPU-s", measure.work?);
            Some(Figures::new(samples, unit, Better::Higher, |it| it.per_cpu_second))
        };
        let limited = |side| {
            let busy = evidence.runs.get(&side).and_then(|it| median_of(it, |it| it.generator_cpu));
            busy.is_some_and(|busy| busy >= GENERATOR_LIMIT)
        };
        let floor_limited = limited(Side::Floor);
        let shared = Some(&evidence.shared_runs).filter(|runs| !runs.is_empty());
        let mut row = Self {
            name,
            figures: own(&evidence.runs),
            target: measure.target,
            verdict: None,
            generator_limited: measure.work.is_some()
                && (limited(Side::Spliceway) || limited(Side::Kafka)),
            per_cpu_second: per_cpu(&evidence.runs),
            shared: shared.map(|runs| per_cpu(runs).unwrap_or_else(|| own(runs))),
            evidence,
            variants: Vec::new(),
        };
        row.verdict = measure.target.and_then(|target| row.judge(target, floor_limited));
        row
    }

    /// A floor that the generator held back looks closer than it is, unless CPU time agrees.
    fn judge(&self, target: f64, floor_limited: bool) -> Option<Verdict> {
        let near_by_cpu = self.per_cpu_second.as_ref().is_some_and(Figures::is_near_floor);
        Some(match self.judged().verdict(target)? {
            Verdict::NearFloor if floor_limited && !near_by_cpu => Verdict::Ahead,
            verdict => verdict,
        })
    }

    /// The variant with the lowest judged ratio stands for all.
    pub fn worst_of(name: String, variants: Vec<Self>) -> Option<Self> {
        let ratio = |row: &Self| row.judged().ratio.unwrap_or(f64::INFINITY);
        let worst = variants.iter().min_by(|a, b| ratio(a).total_cmp(&ratio(b)))?.clone();
        Some(Self { name, variants, ..worst })
    }

    /// The figures that the verdict rests on.
    pub fn judged(&self) -> &Figures {
        self.per_cpu_second.as_ref().filter(|_| self.generator_limited).unwrap_or(&self.figures)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A row from each side's figures, in which every run used half a core.
    pub fn row(workload: Workload, sides: [&[f64]; 3]) -> Row {
        let sample = |&figure: &f64| Sample {
            figure,
            per_cpu_second: 2.0 * figure,
            broker_cpu: 0.5,
            generator_cpu: Some(0.5),
            ..Sample::default()
        };
        let sides = [Side::Spliceway, Side::Kafka, Side::Floor].into_iter().zip(sides);
        let measured = sides.filter(|(_, figures)| !figures.is_empty());
        let runs = measured.map(|(side, figures)| (side, figures.iter().map(sample).collect()));
        let evidence = Evidence { runs: runs.collect(), ..Evidence::default() };
        Row::new(workload.name(), workload.into(), evidence)
    }

    #[test]
    fn every_ratio_reads_times_better_than_kafka() {
        let rate = row(Workload::ProduceBulk, [&[90.0, 100.0, 140.0], &[25.0], &[]]);
        assert_eq!(rate.figures.ratio, Some(4.0));
        assert_eq!(rate.figures.spread, [(Side::Spliceway, 0.5)].into());
        assert_eq!(row(Workload::Latency, [&[2.0], &[8.0], &[]]).figures.ratio, Some(4.0));
    }

    #[test]
    fn verdicts_against_a_target_of_two() {
        let verdict =
            |ours, floor| row(Workload::ProduceBulk, [&[ours], &[100.0], &[floor]]).verdict;
        assert_eq!(verdict(200.0, 300.0), Some(Verdict::Met));
        assert_eq!(verdict(190.0, 200.0), Some(Verdict::Ahead));
        assert_eq!(verdict(160.0, 180.0), Some(Verdict::NearFloor));
        assert_eq!(verdict(150.0, 180.0), Some(Verdict::Ahead));
        assert_eq!(verdict(160.0, 120.0), Some(Verdict::Ahead));
        assert_eq!(verdict(95.0, 105.0), Some(Verdict::Behind));
        assert_eq!(row(Workload::ProduceBulk, [&[1.0], &[], &[]]).verdict, None);
    }

    #[test]
    fn a_row_that_the_generator_limited_is_judged_by_cpu() {
        let mut evidence = row(Workload::ProduceBulk, [&[150.0], &[100.0], &[]]).evidence;
        let ours = &mut evidence.runs.get_mut(&Side::Spliceway).unwrap()[0];
        (ours.generator_cpu, ours.per_cpu_second) = (Some(0.99), 600.0);
        let row = Row::new("bulk".into(), Workload::ProduceBulk.into(), evidence);
        assert!(row.generator_limited);
        assert_eq!((row.figures.ratio, row.judged().ratio), (Some(1.5), Some(3.0)));
        assert_eq!(row.verdict, Some(Verdict::Met));
    }

    #[test]
    fn a_floor_that_the_generator_limited_excuses_nothing() {
        let mut evidence = row(Workload::ProduceBulk, [&[160.0], &[100.0], &[180.0]]).evidence;
        let floor = &mut evidence.runs.get_mut(&Side::Floor).unwrap()[0];
        (floor.generator_cpu, floor.per_cpu_second) = (Some(0.99), 900.0);
        let row = Row::new("bulk".into(), Workload::ProduceBulk.into(), evidence);
        assert_eq!(row.verdict, Some(Verdict::Ahead));
    }

    #[test]
    fn the_lower_ratio_stands_for_both_codecs() {
        let codec = |ours| row(Workload::ProduceCompressed, [&[ours], &[1.0], &[]]);
        let both = Row::worst_of("both".into(), vec![codec(3.0), codec(1.5)]).unwrap();
        assert_eq!((both.figures.ratio, both.variants.len()), (Some(1.5), 2));
    }
}
