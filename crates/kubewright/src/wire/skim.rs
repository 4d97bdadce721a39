//! One pass over an object's JSON that finds its top-level and metadata members, without decoding them.

use std::borrow::Cow;

use super::scan::{Scanner, Stop};
use crate::{Kind, ObjectKey};

/// A member's name, without its quotes, and its value as JSON text.
type Member<'a> = (&'a str, &'a str);

#[derive(Debug, Default)]
pub(crate) struct Skim<'a> {
    members: Vec<Member<'a>>,
    metadata: Vec<Member<'a>>,
}

impl<'a> Skim<'a> {
    pub(crate) fn parse(json: &'a str) -> Result<Self, Stop> {
        Self::read(&mut Scanner::new(json))
    }

    pub(super) fn read(scanner: &mut Scanner<'a>) -> Result<Self, Stop> {
        let mut skim = Self { members: Vec::with_capacity(8), metadata: Vec::with_capacity(16) };
        scanner.expect(b'{')?;
        while let Some(name) = scanner.name()? {
            if name != "metadata" {
                skim.members.push((name, scanner.value()?));
            } else if scanner.takes(b'{')? {
                while let Some(name) = scanner.name()? {
                    skim.metadata.push((name, scanner.value()?));
                }
            } else {
                scanner.value()?;
            }
        }
        Ok(skim)
    }

    /// The items of a list that is at hand whole.
    pub(crate) fn items(&self) -> Result<Vec<Skim<'a>>, Stop> {
        elements(self.member("items").unwrap_or("[]"), Self::read)
    }

    /// The entries of `metadata.managedFields`, as JSON text.
    pub(crate) fn managed_fields(&self) -> Vec<&'a str> {
        elements(self.meta("managedFields").unwrap_or("[]"), Scanner::value).unwrap_or_default()
    }

    /// A top-level member other than `metadata`, as JSON text.
    pub(crate) fn member(&self, name: &str) -> Option<&'a str> {
        find(&self.members, name)
    }

    /// A member of `metadata`, as JSON text.
    pub(crate) fn meta(&self, name: &str) -> Option<&'a str> {
        find(&self.metadata, name)
    }

    /// A string member of `metadata`, or "".
    pub(crate) fn meta_text(&self, name: &str) -> Cow<'a, str> {
        unquoted(self.meta(name))
    }

    /// A top-level string member, or "".
    pub(crate) fn text(&self, name: &str) -> Cow<'a, str> {
        unquoted(self.member(name))
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.meta_text("namespace"), &self.meta_text("name"))
    }

    /// About the length of the object's JSON.
    pub(crate) fn size(&self) -> usize {
        self.members.iter().chain(&self.metadata).map(|(name, value)| name.len() + value.len() + 4).sum()
    }

    /// Appends the object as `kind` sees it: with its type, and without what it does not hold.
    pub(crate) fn write(&self, kind: &Kind, with_managed_fields: bool, out: &mut String) {
        let write = |out: &mut String, (name, value): &Member<'_>| out.extend(["\"", name, "\":", value]);
        out.extend(["{", kind.type_members(), r#","metadata":{"#]);
        for member in self.metadata.iter().filter(|(name, _)| with_managed_fields || *name != "managedFields") {
            write(out, member);
            out.push(',');
        }
        if out.ends_with(',') {
            out.pop();
        }
        out.push('}');
        if !kind.metadata_only {
            for member in self.members.iter().filter(|(name, _)| !matches!(*name, "apiVersion" | "kind")) {
                out.push(',');
                write(out, member);
            }
        }
        out.push('}');
    }
}

fn unquoted(json: Option<&str>) -> Cow<'_, str> {
    let Some(json) = json else { return "".into() };
    match json.strip_prefix('"').and_then(|json| json.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => plain.into(),
        _ => serde_json::from_str::<String>(json).unwrap_or_default().into(),
    }
}

fn find<'a>(members: &[Member<'a>], wanted: &str) -> Option<&'a str> {
    members.iter().find(|(name, value)| *name == wanted && *value != "null").map(|(_, value)| *value)
}

fn elements<'a, T>(list: &'a str, read: impl Fn(&mut Scanner<'a>) -> Result<T, Stop>) -> Result<Vec<T>, Stop> {
    let (mut scanner, mut elements) = (Scanner::new(list), Vec::new());
    scanner.expect(b'[')?;
    while !scanner.takes(b']')? {
        elements.push(read(&mut scanner)?);
    }
    Ok(elements)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, json};

    use super::*;
    use crate::json::samples;

    #[test]
    fn a_skimmed_object_is_written_back_whole_but_for_its_managed_fields() {
        let (mut random, kind) = (fastrand::Rng::with_seed(4), Kind::of::<Pod>(None).unwrap());
        for _ in 0..5_000 {
            let mut object = samples::object(&mut random, 3);
            object["metadata"] = samples::object(&mut random, 2);
            let mut expected = object.clone();
            (expected["apiVersion"], expected["kind"]) = (json!("v1"), json!("Pod"));
            object["metadata"]["managedFields"] = samples::value(&mut random, 2);

            let text = if random.bool() { format!("{object:#}") } else { object.to_string() };
            let (skim, mut written) = (Skim::parse(&text).unwrap(), String::new());
            skim.write(&kind, false, &mut written);
            assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), expected);
            assert_eq!(skim.meta_text("name"), object["metadata"]["name"].as_str().unwrap_or(""));
        }
    }
}
