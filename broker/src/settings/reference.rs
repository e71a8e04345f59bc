//! Keeps the tables of `docs/settings.md` in step with the table of settings.

use std::fmt::Write;

use super::foreign::{FIXED, IGNORED};
use super::table::{TOPIC_ONLY, UNSUPPORTED};
use super::{GROUPS, Setting};
use crate::manual::assert_generated;

fn row(setting: &Setting) -> String {
    let names: Vec<_> = setting.names().map(|name| format!("`{name}`")).collect();
    let topic = setting.topic.map(|name| format!(" `{name}` |")).unwrap_or_default();
    let default = setting.default.map_or(setting.otherwise.into(), |text| format!("`{text}`"));
    let values = setting.kind.expected_with_units();
    let scope = if setting.is_per_listener { " Also for one listener." } else { "" };
    format!("| {} |{topic} {default} | {values} | {}{scope} |", names.join(", "), setting.help)
}

fn tables() -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    for group in GROUPS {
        let for_topics = group.settings[0].topic.is_some();
        let (column, rule) = if for_topics { (" Key on a topic |", "---|") } else { ("", "") };
        writeln!(page, "\n## {}\n", group.title)?;
        writeln!(page, "| Key |{column} Default | Values | Meaning |\n|---|{rule}---|---|---|")?;
        for setting in group.settings {
            writeln!(page, "{}", row(setting))?;
        }
    }
    writeln!(page, "\n## Only on topics\n\n| Key | Values | Meaning |\n|---|---|---|")?;
    for setting in TOPIC_ONLY {
        writeln!(page, "| `{}` | {} | {} |", setting.key, setting.kind.expected(), setting.help)?;
    }
    writeln!(page, "\n## Kafka's other topic settings\n\n| Key | Accepted |\n|---|---|")?;
    for (name, fixed) in UNSUPPORTED {
        match fixed {
            Some((_, value)) => writeln!(page, "| `{name}` | Only `{value}` |")?,
            None => writeln!(page, "| `{name}` | No |")?,
        }
    }
    foreign_tables(&mut page)?;
    Ok(page)
}

fn foreign_tables(page: &mut String) -> std::fmt::Result {
    writeln!(page, "\n## Kafka's settings that are ignored\n\n| They are | Keys |\n|---|---|")?;
    for (reason, keys) in IGNORED {
        writeln!(page, "| {reason} | `{}` |", keys.replace(' ', "`, `"))?;
    }
    writeln!(
        page,
        "\n## Kafka's settings with one value\n\n| Key | Value | Since |\n|---|---|---|"
    )?;
    for (key, only, why) in FIXED {
        let only = if only.is_empty() { "empty".into() } else { format!("`{only}`") };
        writeln!(page, "| `{key}` | {only} | {why} |")?;
    }
    Ok(())
}

#[test]
fn the_manual_matches_the_table() {
    assert_generated("settings", &tables().unwrap());
}
