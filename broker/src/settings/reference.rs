//! Keeps the tables of `docs/settings.md` in step with the table of settings.

use std::fmt::Write;
use std::{env, fs};

use super::table::{TOPIC_ONLY, UNSUPPORTED};
use super::{GROUPS, Setting};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const MARKER: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p spliceway settings -->\n";

fn row(setting: &Setting) -> String {
    let names: Vec<_> = setting.names().map(|name| format!("`{name}`")).collect();
    let topic = setting.topic.map(|name| format!(" `{name}` |")).unwrap_or_default();
    let default = setting.default.map_or(setting.otherwise.into(), |text| format!("`{text}`"));
    let values = setting.kind.expected_with_units();
    format!("| {} |{topic} {default} | {values} | {} |", names.join(", "), setting.help)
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
    Ok(page)
}

#[test]
fn the_manual_matches_the_table() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER).expect("the page has its marker");
    let expected = format!("{prose}{MARKER}{}", tables().unwrap());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &expected).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == expected, "docs/settings.md is stale. {MARKER}");
}
