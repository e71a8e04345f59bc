//! Keeps the generated parts of the manual in step with the tables that they come from.

use std::{env, fs};

/// The page of this name in `docs` must end with its marker and `tables`.
#[track_caller]
pub fn assert_generated(name: &str, tables: &str) {
    let path = format!("{}/../docs/{name}.md", env!("CARGO_MANIFEST_DIR"));
    let marker =
        format!("<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p spliceway {name} -->\n");
    let page = fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(&marker).expect("the page has its marker");
    let expected = format!("{prose}{marker}{tables}");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "docs/{name}.md is stale. {marker}");
}
