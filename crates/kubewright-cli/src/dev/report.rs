//! Shows the samples and what they own, as `kubectl get` would.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::cluster::{Object, Verdict};
use crate::output::{self, Format};

pub(super) fn print(format: Format, objects: &[Object], verdict: &Verdict, kubeconfig: &Path) {
    match format {
        Format::Text => output::result(tables(objects)),
        Format::Json => output::result(json!({
            "kubeconfig": kubeconfig.to_string_lossy(),
            "settled": matches!(verdict, Verdict::Settled),
            "problems": verdict.problems(),
            "objects": objects.iter().map(entry).collect::<Vec<_>>(),
        })),
    }
    if matches!(verdict, Verdict::Settled) {
        output::progress("the samples have settled");
    }
}

fn entry(object: &Object) -> Value {
    json!({
        "apiVersion": object.api_version,
        "kind": object.kind,
        "namespace": object.metadata.namespace,
        "name": object.metadata.name,
        "owner": object.owner,
        "columns": object.columns.iter().cloned().collect::<Map<_, _>>(),
    })
}

/// One table per kind, in the order in which the kinds first appear.
fn tables(objects: &[Object]) -> String {
    let mut kinds: Vec<Vec<&Object>> = Vec::new();
    for object in objects {
        let same = |other: &Object| (&other.api_version, &other.kind) == (&object.api_version, &object.kind);
        match kinds.iter_mut().find(|kind| same(kind[0])) {
            Some(kind) => kind.push(object),
            None => kinds.push(vec![object]),
        }
    }
    kinds.iter().map(|objects| format!("\n{}", table(objects))).collect()
}

fn table(objects: &[&Object]) -> String {
    let owned = objects.iter().any(|object| object.owner.is_some());
    let mut header = vec!["NAME".to_owned()];
    header.extend(objects[0].columns.iter().map(|(name, _)| name.to_uppercase()));
    header.extend(owned.then(|| "OWNER".to_owned()));

    let mut rows = vec![header];
    for object in objects {
        let mut row = vec![object.to_string()];
        row.extend(object.columns.iter().map(|(_, value)| cell(value)));
        row.extend(object.owner.clone());
        rows.push(row);
    }

    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width + 3 - cell.chars().count()));
        row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A line break or an escape sequence would wreck the table.
        Value::String(text) => text.replace(char::is_control, " "),
        other => other.to_string(),
    }
}
