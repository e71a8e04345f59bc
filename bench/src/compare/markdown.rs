//! A comparison as Markdown, with the columns aligned so that it also reads well in a terminal.

use super::report::{Failure, Report};
use super::row::{Figures, Row, Verdict};
use super::sample::{Sample, Samples, Side, median_of};
use crate::units::{MIB, figure};

const SIDES: [Side; 3] = [Side::Spliceway, Side::Kafka, Side::Floor];
pub const ABSENT: &str = "-";

pub fn document(report: &Report) -> String {
    let rows = || expand(&report.workloads);
    let all = || rows().chain(&report.clients);
    let sections = [
        (introduction(report, "in brackets"), results(&report.workloads)),
        ("For each second of the broker's CPU time:".into(), per_cpu(rows())),
        ("With the broker and the generator sharing all cores:".into(), shared(rows())),
        ("With Kafka's own clients, one run each:".into(), clients(&report.clients)),
        ("Cores in use, as broker / generator / whole machine:".into(), cpu_use(all())),
        ("Details:".into(), all().map(details).collect()),
        ("Failed:".into(), failures(&report.failures)),
    ];
    let filled = sections.iter().enumerate().filter(|(at, (_, body))| *at == 0 || !body.is_empty());
    filled.map(|(_, (title, body))| format!("{title}\n\n{body}")).collect::<Vec<_>>().join("\n")
}

/// One row, as it completes.
pub fn brief(row: &Row) -> String {
    let rows = std::slice::from_ref(row);
    results(rows) + &expand(rows).map(details).collect::<String>()
}

/// Puts its variants in the place of a row that has some.
pub fn expand(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().flat_map(|row| match &row.variants[..] {
        [] => std::slice::from_ref(row),
        variants => variants,
    })
}

pub fn introduction(Report { machine, versions, method, .. }: &Report, ranges: &str) -> String {
    let placement = match method.addresses.is_empty() {
        true => format!("{}\nBroker cores: {}.", versions.on(machine), machine.broker_cores.list()),
        false => {
            let each = method.addresses.iter().map(|(side, at)| format!("{side} at {at}"));
            format!("{}, with the generator on {machine}.", Vec::from_iter(each).join(" and "))
        }
    };
    format!(
        "{placement} Generator cores: {}. Runs of each side: {}, each up to {} s or {} MiB.\n\
         Figures are medians, with the range of the runs {ranges}. A ratio is times better than Kafka.",
        machine.generator_cores.list(),
        method.runs,
        method.seconds,
        method.max_bytes / MIB,
    )
}

fn results(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let shared = row.shared.as_ref().and_then(|figures| figures.ratio);
        let target = row.target.map_or(ABSENT.into(), |target| format!("{target}×"));
        let more = [median(&row.figures, Side::Floor), times(shared), target, verdict(row)];
        [cells(row, &row.figures), more.into()].concat()
    };
    let more = ["Floor", "Shared cores", "Target", "Verdict"];
    table(&[&COLUMNS[..], &more].concat(), rows.iter().map(line))
}

fn per_cpu<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let line = |row: &Row| {
        let figures = row.per_cpu_second.as_ref()?;
        Some([cells(row, figures), vec![median(figures, Side::Floor)]].concat())
    };
    table(&[&COLUMNS[..], &["Floor"]].concat(), rows.filter_map(line))
}

fn shared<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    table(&COLUMNS, rows.filter_map(|row| Some(cells(row, row.shared.as_ref()?))))
}

fn clients(rows: &[Row]) -> String {
    let lines = rows.iter().flat_map(|row| {
        [Some(&row.figures), row.per_cpu_second.as_ref()]
            .into_iter()
            .flatten()
            .map(|it| cells(row, it))
    });
    table(&COLUMNS, lines)
}

fn cpu_use<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let parts: [fn(&Sample) -> Option<f64>; 3] =
        [|it| Some(it.broker_cpu), |it| it.generator_cpu, |it| Some(it.machine_cpu)];
    let cell = |runs: &Vec<Sample>| {
        let shown = |part| median_of(runs, part).map_or(ABSENT.into(), |it| format!("{it:.2}"));
        parts.map(shown).join(" / ")
    };
    let line = |row: &Row| {
        let sides = SIDES.map(|side| row.evidence.runs.get(&side).map_or(ABSENT.into(), cell));
        [vec![format!("`{}`", row.name)], sides.into()].concat()
    };
    table(&["Workload", "Spliceway", "Kafka", "Floor"], rows.map(line))
}

fn details(row: &Row) -> String {
    let mut sentences = row.evidence.notes.clone();
    sentences.extend(detail_medians(&row.evidence.runs));
    if row.judged().floor_is_beaten() {
        sentences.push("A broker beat the floor, so it is no bound here.".into());
    }
    if sentences.is_empty() {
        return String::new();
    }
    format!("- `{}`: {}\n", row.name, sentences.join(" "))
}

fn detail_medians(samples: &Samples) -> impl Iterator<Item = String> {
    samples.iter().filter_map(|(side, runs)| {
        let shown = runs.first()?.details.keys().filter_map(|name| {
            Some(format!("{name} {}", figure(median_of(runs, |it| it.details.get(name).copied())?)))
        });
        let shown: Vec<_> = shown.collect();
        (!shown.is_empty()).then(|| format!("{side}: {}.", shown.join(", ")))
    })
}

pub fn failures(failures: &[Failure]) -> String {
    let first_line = |error: &str| error.lines().next().unwrap_or_default().to_owned();
    failures.iter().map(|it| format!("- `{}`: {}\n", it.name, first_line(&it.error))).collect()
}

pub fn verdict(row: &Row) -> String {
    let verdict = match row.verdict {
        Some(Verdict::Met) => "met",
        Some(Verdict::NearFloor) => "met: within 15% of a floor that misses it",
        Some(Verdict::Ahead) => "ahead, short of target",
        Some(Verdict::Behind) => "behind Kafka",
        None => ABSENT,
    };
    if !row.generator_limited {
        return verdict.into();
    }
    format!("{verdict} (generator-limited; {} by CPU)", times(row.judged().ratio))
}

const COLUMNS: [&str; 5] = ["Workload", "Unit", "Spliceway", "Kafka", "Ratio"];

fn cells(row: &Row, figures: &Figures) -> Vec<String> {
    let [spliceway, kafka, _] = SIDES.map(|side| median(figures, side));
    vec![format!("`{}`", row.name), figures.unit.clone(), spliceway, kafka, times(figures.ratio)]
}

fn median(figures: &Figures, side: Side) -> String {
    let median = figures.of(side).map_or(ABSENT.into(), figure);
    match figures.spread.get(&side) {
        Some(spread) => format!("{median} ({:.0}%)", spread * 100.0),
        None => median,
    }
}

pub fn times(ratio: Option<f64>) -> String {
    ratio.map_or(ABSENT.into(), |ratio| format!("{}×", figure(ratio)))
}

/// Empty if there are no lines.
pub fn table(header: &[&str], lines: impl Iterator<Item = Vec<String>>) -> String {
    let mut lines: Vec<_> = lines.collect();
    if lines.is_empty() {
        return String::new();
    }
    lines.insert(0, header.iter().map(|&name| name.into()).collect());
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let padded = line.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
        padded.collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect()
}

#[cfg(test)]
mod tests {
    use super::super::row::tests::row;
    use super::*;
    use crate::workload::Workload;

    #[test]
    fn a_row_shows_medians_spread_ratio_and_verdict() {
        let row = row(Workload::ProduceBulk, [&[1900.0, 2000.0, 2100.0], &[800.0], &[1950.0]]);
        let expected = "\
| Workload       | Unit | Spliceway   | Kafka | Ratio | Floor | Shared cores | Target | Verdict |
| -------------- | ---- | ----------- | ----- | ----- | ----- | ------------ | ------ | ------- |
| `produce-bulk` | MB/s | 2,000 (10%) | 800   | 2.50× | 1,950 | -            | 2×     | met     |
- `produce-bulk`: A broker beat the floor, so it is no bound here.
";
        assert_eq!(brief(&row), expected);
    }
}
