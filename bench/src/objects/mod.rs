//! Seeded, varied objects. Each depends only on its number, so every run loads the same.

mod pod;
mod text;

use bench_observers::{Kind, SLOT_ANNOTATION, SLOT_PREFIX};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::text::Text;

pub(crate) const NAMESPACES: usize = 10;

/// How much the Pods have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Variety {
    /// 50 templates, and ten Pods to an owner.
    Fleet,
    /// A template and an owner for each Pod, and made-up words.
    Dissimilar,
}

pub(crate) fn namespace(number: usize) -> String {
    format!("team-00{}", number % NAMESPACES)
}

/// Has the same length for every slot, so that a replay can renumber encoded objects.
pub(crate) fn slot_value(slot: usize) -> String {
    format!("{SLOT_PREFIX}{slot:06}")
}

pub(crate) fn generate(kind: Kind, slot: usize, variety: Variety) -> Value {
    let mut object = match kind {
        Kind::Pods => pod::generate(slot, variety),
        Kind::Widgets => widget(slot),
        Kind::Secrets => secret(slot),
    };
    object["metadata"]["annotations"][SLOT_ANNOTATION] = slot_value(slot).into();
    object
}

fn widget(slot: usize) -> Value {
    let text = &mut Text::seeded("widget", slot);
    let app = text.word();
    json!({
        "apiVersion": "bench.example.com/v1",
        "kind": "Widget",
        "metadata": {
            "name": format!("{}-{slot}", text.word()),
            "namespace": namespace(slot),
            "labels": {"app": app, "tier": text.pick(&["gold", "silver", "bronze"])},
        },
        "spec": {
            "host": format!("{}.example.com", text.suffix(8)),
            "image": format!("registry.example.com/{app}:v{}", text.number(1..40)),
            "replicas": text.number(1..10),
            "tags": text.several(1..5, |text, _| text.word()),
        },
    })
}

/// About the size of a key and its certificate, but random throughout.
fn secret(slot: usize) -> Value {
    let text = &mut Text::seeded("secret", slot);
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("{}-{slot}", text.word()), "namespace": namespace(slot)},
        "data": {"key": ByteString(text.bytes(1_000..2_000)), "certificate": ByteString(text.bytes(2_000..3_000))},
    })
}

pub(crate) fn database_set(number: usize) -> Value {
    let text = &mut Text::seeded("database", number);
    let claim = |text: &mut Text, index: usize| {
        let (name, storage) = (["data", "journal"][index], format!("{}Gi", text.number(1..200)));
        json!({
            "metadata": {"name": name, "labels": {"backup": text.pick(&["nightly", "hourly"])}},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}},
        })
    };
    json!({
        "apiVersion": "demo.example.com/v1alpha1",
        "kind": "DatabaseSet",
        "metadata": {"name": format!("{}-{number}", text.word()), "namespace": namespace(number)},
        "spec": {
            "image": format!("postgres:{}", text.number(13..18)),
            "replicas": text.number(1..6),
            "port": text.number(5432..5440),
            "resources": {"requests": {
                "cpu": text.pick(&["250m", "500m", "2"]),
                "memory": format!("{}Gi", text.number(1..9)),
            }},
            "volumeClaimTemplates": text.several(1..3, claim),
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn distinct(variety: Variety, pointer: &str) -> usize {
        let values = (0..600).map(|slot| generate(Kind::Pods, slot, variety).pointer(pointer).unwrap().to_string());
        values.collect::<HashSet<_>>().len()
    }

    #[test]
    fn a_fleet_shares_templates_and_owners() {
        assert_eq!(distinct(Variety::Fleet, "/spec/containers/0/env"), 50);
        assert_eq!(distinct(Variety::Fleet, "/metadata/ownerReferences/0/uid"), 60);
        assert_eq!(distinct(Variety::Fleet, "/metadata/name"), 600);
    }

    #[test]
    fn dissimilar_pods_share_no_template() {
        assert_eq!(distinct(Variety::Dissimilar, "/spec/containers/0/env"), 600);
    }
}
