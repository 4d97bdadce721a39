//! The status that a pass builds up, and what the SDK adds to it: conditions and `observedGeneration`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::context::Pass;
use crate::{
    Error,
    client::StatusChange,
    conditions::{self, MAX_MESSAGE, MAX_REASON, fit_message, fit_reason},
    json::{
        self,
        rebase::{ListKeys, rebase},
    },
};

/// Why the SDK set `Ready=False`. The names are the condition's reasons.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trouble {
    ReconcileFailed,
    TerminalError,
    Panicked,
    TimedOut,
    CleanupPending,
}

impl Trouble {
    fn reason(self) -> String {
        format!("{self:?}")
    }
}

/// Starts the message of a failure, which tells it from a `Ready` condition of the author's.
const FAILURE_LEAD: &str = "the last pass failed: ";

fn is_failure_report(condition: &Value) -> bool {
    condition["type"] == "Ready" && condition["message"].as_str().is_some_and(|text| text.starts_with(FAILURE_LEAD))
}

/// How a pass ended, for the controller that reports on its kind.
#[derive(Clone, Copy)]
pub(super) enum Report<'a> {
    Succeeded,
    NotReady(Trouble, &'a str),
}

/// What the compiled CRD says of a kind's status. The default knows nothing and reports nothing.
#[derive(Default)]
pub(crate) struct StatusRules {
    /// Whether this is the one controller that sets `observedGeneration` and `Ready=False`.
    reports: bool,
    has_subresource: bool,
    has_observed_generation: bool,
    required: Vec<String>,
    /// The schemas of a condition's fields, or null.
    condition_fields: Value,
}

impl StatusRules {
    pub(crate) fn new(status_schema: &Value, has_subresource: bool, reports: bool) -> Self {
        let fields = &status_schema["properties"];
        let has_observed_generation = fields["observedGeneration"].is_object();
        Self {
            reports,
            has_subresource,
            has_observed_generation,
            required: serde_json::from_value(status_schema["required"].clone()).unwrap_or_default(),
            condition_fields: fields["conditions"]["items"]["properties"].clone(),
        }
    }

    fn limit(&self, field: &str, default: usize) -> usize {
        self.condition_fields[field]["maxLength"].as_u64().map_or(default, |limit| limit as usize)
    }

    fn set_condition(&self, status: &mut Value, condition: &Condition, generation: i64) {
        let observed_generation = Some(generation).filter(|&generation| generation > 0);
        let mut fields = json!(Condition { observed_generation, ..condition.clone() });
        if let (Some(known), Some(fields)) = (self.condition_fields.as_object(), fields.as_object_mut()) {
            fields.retain(|name, _| known.contains_key(name));
        }
        let mut list = json::items(&status["conditions"]).to_vec();
        match list.iter_mut().find(|present| present["type"] == fields["type"]) {
            Some(present) => json_patch::merge(present, &fields),
            None => list.push(fields),
        }
        json::put(status, "conditions", list);
    }

    fn add_report(&self, status: &mut Value, report: Report<'_>, generation: i64) {
        // The server would refuse a status that only the SDK has filled in.
        if self
            .required
            .iter()
            .any(|name| status[name].is_null() && !["conditions", "observedGeneration"].contains(&&**name))
        {
            return;
        }
        match report {
            Report::Succeeded => {
                if let Some(Value::Array(list)) = status.get_mut("conditions") {
                    list.retain(|condition| !is_failure_report(condition));
                }
            }
            // A generation without the error beside it would read as success.
            Report::NotReady(..) if !self.condition_fields["type"].is_object() => return,
            Report::NotReady(trouble, message) => {
                let lead = if trouble == Trouble::CleanupPending { "" } else { FAILURE_LEAD };
                let condition = conditions::new("Ready", false, &trouble.reason(), &format!("{lead}{message}"));
                self.set_condition(status, &condition, generation);
            }
        }
        if self.has_observed_generation {
            json::put(status, "observedGeneration", generation);
        }
    }

    /// Makes each changed condition fit its schema, and moves its time only with its status.
    fn tidy_conditions(&self, stored: &Value, status: &mut Value) {
        let Some(Value::Array(list)) = status.get_mut("conditions") else { return };
        for condition in list.iter_mut().filter(|condition| condition["type"].is_string()) {
            let before = json::items(&stored["conditions"]).iter().find(|before| before["type"] == condition["type"]);
            let before = before.unwrap_or(&Value::Null);
            if condition == before {
                continue;
            }
            if let Some(reason) = condition["reason"].as_str().filter(|reason| before["reason"] != *reason) {
                condition["reason"] = fit_reason(reason, self.limit("reason", MAX_REASON)).into();
            }
            if let Some(message) = condition["message"].as_str() {
                condition["message"] = fit_message(message, self.limit("message", MAX_MESSAGE)).into();
            }
            match &before["lastTransitionTime"] {
                Value::Null => {}
                time if before["status"] == condition["status"] => condition["lastTransitionTime"] = time.clone(),
                time if *time == condition["lastTransitionTime"] => {
                    condition["lastTransitionTime"] = json!(conditions::now())
                }
                _ => {}
            }
        }
    }
}

pub(super) struct StatusBuffer {
    rules: Arc<StatusRules>,
    pending: Mutex<Pending>,
}

#[derive(Clone, Default)]
struct Pending {
    /// The typed status as last read or written, and as the pass wants it.
    typed: Option<(Value, Value)>,
    /// The object had no status, so `typed` started from the type's default.
    is_first: bool,
    conditions: Vec<Condition>,
    unencodable: Option<String>,
}

impl StatusBuffer {
    pub(super) fn new(rules: Arc<StatusRules>) -> Self {
        Self { rules, pending: Mutex::default() }
    }

    /// The status so far. No lock is held while an author's closure changes it, so closures may nest.
    pub(super) fn begin(&self, is_first: bool, start: impl FnOnce() -> Result<Value, serde_json::Error>) -> Value {
        let mut pending = self.pending.lock();
        pending.is_first |= is_first && pending.typed.is_none();
        let (_, wanted) = pending.typed.get_or_insert_with(|| {
            let base = start().unwrap_or_default();
            (base.clone(), base)
        });
        wanted.clone()
    }

    pub(super) fn commit(&self, before: &Value, after: Result<Value, serde_json::Error>) {
        let mut pending = self.pending.lock();
        match (after, &mut pending.typed) {
            (Ok(after), Some((_, wanted))) => *wanted = rebase(before, &after, wanted, &ListKeys::default()),
            (Ok(_), None) => {}
            (Err(error), _) => pending.unencodable = Some(format!("its status cannot be written as JSON: {error}")),
        }
    }

    pub(super) fn set_condition(&self, condition: Condition) {
        conditions::set(&mut self.pending.lock().conditions, condition);
    }

    /// Forgets the author's changes, after the server has refused them.
    pub(super) fn discard(&self) {
        *self.pending.lock() = Pending::default();
    }
}

impl Pass {
    pub(super) async fn write_status(&self, report: Option<Report<'_>>) -> Result<(), Error> {
        let (entry, rules) = (&self.entry, &self.status.rules);
        let report = report.filter(|_| rules.reports);
        let Pending { typed, is_first, conditions, unencodable } = self.status.pending.lock().clone();
        if let Some(problem) = unencodable {
            return Err(Error::invalid(entry.describe(), problem));
        }
        let (base, wanted) = typed.unwrap_or_default();
        if base == wanted && !is_first && conditions.is_empty() && report.is_none() {
            return Ok(());
        }
        let finish = |stored: &Value, status: &mut Value| {
            // Defaults are stored too, but not over what another writer has set since the object was read.
            for (name, default) in wanted.as_object().into_iter().flatten().filter(|_| is_first) {
                if status[name].is_null() {
                    json::put(status, name, default.clone());
                }
            }
            conditions.iter().for_each(|condition| rules.set_condition(status, condition, entry.generation));
            report.into_iter().for_each(|report| rules.add_report(status, report, entry.generation));
            rules.tidy_conditions(stored, status);
        };
        let change =
            StatusChange { base: &base, wanted: &wanted, needs_subresource: rules.has_subresource, finish: &finish };
        let write = async {
            let current = self.client.reread(entry.kind(), &entry.key, Some(&entry.uid)).await?;
            self.client.write_status(current, &change).await
        };
        Box::pin(write).await?;
        let mut pending = self.status.pending.lock();
        pending.is_first &= !is_first;
        if let Some((base, _)) = pending.typed.as_mut().filter(|_| !wanted.is_null()) {
            *base = wanted;
        }
        Ok(())
    }
}
