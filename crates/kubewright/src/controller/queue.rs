//! Decides which object is reconciled next, and when. It does no I/O and reads no clock.
//!
//! A key is in one place at a time, so it never runs twice at once. Triggers that arrive during a
//! pass are judged when it ends, because only then is it known which of them its own writes caused.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use tokio::time::Instant;

use crate::{
    ObjectKey,
    support::{Backoff, Recent},
};

/// After this many urgent passes in a row, a routine one gets a turn.
const URGENT_SHARE: u32 = 8;
/// Conflicts in a row before they back off.
pub(super) const QUIET_CONFLICTS: u32 = 4;
/// Self-caused writing passes in a row before they slow down.
pub(super) const HOT_LOOP: u32 = 10;
const COOL_DOWN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5 * 60));
/// A write whose event comes later than this many others is taken for someone else's.
const REMEMBERED_WRITES: usize = 4096;
const MAX_DEFERRED: usize = 1024;
const FAR_FUTURE: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// The first list, or a resync.
    Routine,
    Change,
    /// A new spec, a new object or a deletion, after which earlier failures mean nothing.
    NewSpec,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Trigger {
    pub(super) cause: Cause,
    /// Identifies the write behind the event.
    pub(super) stamp: Option<u64>,
}

impl From<Cause> for Trigger {
    fn from(cause: Cause) -> Self {
        Self { cause, stamp: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    /// With the delay until the next pass, if one is wanted.
    Succeeded(Option<Duration>),
    Failed,
    Conflicted,
    /// Only a change can help.
    Parked,
    /// Only a change can help, and it is one that cannot be watched.
    Stalled,
}

/// Consecutive outcomes for one object.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Streaks {
    failures: u32,
    pub(super) conflicts: u32,
    /// Passes that wrote and were caused by the writes of the pass before.
    pub(super) self_caused: u32,
}

pub(super) struct Queue {
    items: HashMap<ObjectKey, Item>,
    /// Keys with the ticket they were queued under. An outdated ticket is skipped.
    lanes: [VecDeque<(ObjectKey, u64)>; 2],
    timers: BTreeMap<(Instant, u64), ObjectKey>,
    tickets: u64,
    urgent_in_a_row: u32,
    own_writes: Recent<Arc<Writer>>,
    backoff: Backoff,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Urgent,
    Routine,
}

struct Item {
    state: State,
    streaks: Streaks,
    is_self_caused: bool,
}

enum State {
    Idle,
    Ready(Lane, u64),
    Waiting(Timer),
    Parked,
    Running(Vec<Trigger>),
}

#[derive(Clone, Copy)]
struct Timer {
    due: (Instant, u64),
    lane: Lane,
    /// Backoff, which neither own writes nor a resync cut short.
    is_penalty: bool,
}

/// A pass that wrote.
struct Writer {
    key: ObjectKey,
    self_caused: u32,
    /// Its follow-up is arranged, and will read all of its writes.
    is_followed: AtomicBool,
}

impl Queue {
    pub(super) fn new(backoff: Backoff) -> Self {
        Self {
            items: HashMap::default(),
            lanes: Default::default(),
            timers: BTreeMap::new(),
            tickets: 0,
            urgent_in_a_row: 0,
            own_writes: Recent::new(REMEMBERED_WRITES),
            backoff,
        }
    }

    pub(super) fn push(&mut self, key: &ObjectKey, trigger: Trigger, now: Instant) {
        if let Some(Item { state: State::Running(deferred), .. }) = self.items.get_mut(key) {
            match deferred.get_mut(MAX_DEFERRED) {
                Some(last) => *last = last.cause.max(trigger.cause).into(),
                None => deferred.push(trigger),
            }
            return;
        }
        let writer = trigger.stamp.and_then(|stamp| self.own_writes.get(stamp)).filter(|writer| writer.key == *key);
        let self_caused = match writer {
            Some(writer) if writer.is_followed.swap(true, Ordering::Relaxed) => return,
            other => other.map(|writer| writer.self_caused),
        };
        let idle = Item { state: State::Idle, streaks: Streaks::default(), is_self_caused: false };
        let mut item = self.items.remove(key).unwrap_or(idle);
        match self_caused {
            Some(self_caused) => self.follow_up(key, &mut item, self_caused, now),
            None => self.wake(key, &mut item, trigger.cause),
        }
        self.items.insert(key.clone(), item);
    }

    fn wake(&mut self, key: &ObjectKey, item: &mut Item, cause: Cause) {
        match (cause, &item.state) {
            (Cause::Routine, State::Ready(..) | State::Waiting(Timer { is_penalty: true, .. })) => return,
            (Cause::Routine, _) => return self.make_ready(key, item, Lane::Routine),
            (Cause::Change, _) => item.streaks.self_caused = 0,
            (Cause::NewSpec, _) => item.streaks = Streaks::default(),
        }
        item.is_self_caused = false;
        if !matches!(item.state, State::Ready(Lane::Urgent, _)) {
            self.make_ready(key, item, Lane::Urgent);
        }
    }

    /// Arranges the pass that follows own writes, unless one that will see them is already due.
    fn follow_up(&mut self, key: &ObjectKey, item: &mut Item, self_caused: u32, now: Instant) {
        let timer = match item.state {
            State::Idle => None,
            State::Waiting(timer) if !timer.is_penalty => Some(timer),
            _ => return,
        };
        (item.streaks.self_caused, item.is_self_caused) = (self_caused, true);
        match self_caused.checked_sub(HOT_LOOP).map(|excess| COOL_DOWN.delay(excess)) {
            // It usually finds nothing to do, so fresh changes go first.
            None => self.make_ready(key, item, Lane::Routine),
            Some(delay) if timer.is_some_and(|timer| timer.due.0 <= now + delay) => {}
            Some(delay) => self.make_wait(key, item, now, delay, Lane::Routine, true),
        }
    }

    /// The next key to run, which must be handed back to [`finish`](Self::finish).
    pub(super) fn pop(&mut self) -> Option<(ObjectKey, Streaks)> {
        let order = if self.urgent_in_a_row < URGENT_SHARE {
            [Lane::Urgent, Lane::Routine]
        } else {
            [Lane::Routine, Lane::Urgent]
        };
        for lane in order {
            while let Some((key, ticket)) = self.lanes[lane as usize].pop_front() {
                let is_current = |item: &&mut Item| matches!(item.state, State::Ready(_, current) if current == ticket);
                if let Some(item) = self.items.get_mut(&key).filter(is_current) {
                    item.state = State::Running(Vec::new());
                    self.urgent_in_a_row =
                        if lane == Lane::Urgent { self.urgent_in_a_row % URGENT_SHARE + 1 } else { 0 };
                    return Some((key, item.streaks));
                }
            }
        }
        // The first list leaves room for every object behind.
        if self.items.capacity() > 4 * self.items.len().max(256) {
            self.items.shrink_to(256);
            self.lanes.iter_mut().for_each(|lane| lane.shrink_to(256));
        }
        None
    }

    /// Ends the pass of `key`, whose writes had `stamps`.
    pub(super) fn finish(&mut self, key: &ObjectKey, ending: Ending, stamps: &[u64], now: Instant) -> Streaks {
        let Some(mut item) = self.items.remove(key) else { return Streaks::default() };
        let State::Running(deferred) = std::mem::replace(&mut item.state, State::Idle) else { return item.streaks };

        let Streaks { failures, conflicts, self_caused } = item.streaks;
        let has_written = !stamps.is_empty() && matches!(ending, Ending::Succeeded(_));
        let self_caused = if has_written { self_caused + u32::from(item.is_self_caused) } else { 0 };
        item.is_self_caused = false;
        item.streaks = match ending {
            Ending::Succeeded(_) => Streaks { self_caused, ..Streaks::default() },
            Ending::Conflicted => Streaks { failures, conflicts: conflicts.saturating_add(1), self_caused },
            _ => Streaks { failures: failures.saturating_add(1), conflicts: 0, self_caused },
        };
        let wait = match ending {
            Ending::Succeeded(delay) => delay.map(|delay| (delay, Lane::Urgent, false)),
            Ending::Conflicted if conflicts < QUIET_CONFLICTS => Some((Duration::from_millis(5), Lane::Urgent, true)),
            Ending::Conflicted => Some((self.backoff.delay(conflicts), Lane::Routine, true)),
            // Thousands of failing objects must not hold up a fresh change.
            Ending::Failed => Some((self.backoff.delay(failures), Lane::Routine, true)),
            Ending::Stalled => Some((self.backoff.delay(u32::MAX), Lane::Routine, true)),
            Ending::Parked => None,
        };
        match wait {
            Some((delay, lane, is_penalty)) => self.make_wait(key, &mut item, now, delay, lane, is_penalty),
            None if ending == Ending::Parked => item.state = State::Parked,
            None => {}
        }

        let streaks = item.streaks;
        if !matches!(item.state, State::Idle) {
            self.items.insert(key.clone(), item);
        }
        if !stamps.is_empty() {
            let writer = Arc::new(Writer { key: key.clone(), self_caused, is_followed: AtomicBool::new(false) });
            for &stamp in stamps {
                self.own_writes.insert(stamp, writer.clone());
            }
        }
        deferred.into_iter().for_each(|trigger| self.push(key, trigger, now));
        streaks
    }

    /// Makes ready what is due by `now`.
    pub(super) fn advance(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let key = timer.remove();
            if let Some(mut item) = self.items.remove(&key) {
                let lane = if let State::Waiting(timer) = item.state { timer.lane } else { Lane::Routine };
                self.make_ready(&key, &mut item, lane);
                self.items.insert(key, item);
            }
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|(due, _)| due.0)
    }

    /// Whether `pop` may have something.
    pub(super) fn has_ready(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.is_empty())
    }

    fn make_ready(&mut self, key: &ObjectKey, item: &mut Item, lane: Lane) {
        let ticket = self.reissue(item);
        item.state = State::Ready(lane, ticket);
        self.lanes[lane as usize].push_back((key.clone(), ticket));
    }

    fn make_wait(
        &mut self,
        key: &ObjectKey,
        item: &mut Item,
        now: Instant,
        delay: Duration,
        lane: Lane,
        is_penalty: bool,
    ) {
        let due = (now + delay.min(FAR_FUTURE), self.reissue(item));
        item.state = State::Waiting(Timer { due, lane, is_penalty });
        self.timers.insert(due, key.clone());
    }

    /// Takes `item` out of wherever it waits, and returns a new ticket for it.
    fn reissue(&mut self, item: &Item) -> u64 {
        if let State::Waiting(timer) = item.state {
            self.timers.remove(&timer.due);
        }
        self.tickets += 1;
        self.tickets
    }
}

#[cfg(test)]
mod tests;
