use foldhash::HashSet;

use super::*;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(300));
const DONE: Ending = Ending::Succeeded(None);

struct Rig {
    queue: Queue,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        Self { queue: Queue::new(BACKOFF), now: Instant::now() }
    }

    fn push(&mut self, name: &str, cause: Cause) {
        self.queue.push(&name.into(), cause.into(), self.now);
    }

    fn event(&mut self, name: &str, stamp: u64) {
        self.queue.push(&name.into(), Trigger { cause: Cause::NewSpec, stamp: Some(stamp) }, self.now);
    }

    /// Runs the next pass, if one is ready, and returns its object's name.
    fn run(&mut self, ending: Ending, stamps: &[u64]) -> Option<String> {
        let (key, _) = self.queue.pop()?;
        self.queue.finish(&key, ending, stamps, self.now);
        Some(key.name().into())
    }

    /// Moves the clock to the next timer, and returns by how much.
    fn wait(&mut self) -> Duration {
        let due = self.queue.next_due().expect("a timer");
        let waited = due - std::mem::replace(&mut self.now, due);
        self.queue.advance(due);
        waited
    }
}

#[test]
fn a_change_overtakes_the_first_list_which_still_gets_its_turns() {
    let mut rig = Rig::new();
    (0..100).for_each(|number| rig.push(&format!("old{number}"), Cause::Routine));
    rig.push("old99", Cause::Change);
    assert_eq!(rig.run(DONE, &[]).unwrap(), "old99");
    let mut routine = 0;
    for _ in 0..90 {
        rig.push("busy", Cause::Change);
        routine += usize::from(rig.run(DONE, &[]).unwrap() != "busy");
    }
    assert_eq!(routine, 10);
}

#[test]
fn own_events_merge_into_one_follow_up_whenever_they_arrive() {
    let mut rig = Rig::new();
    rig.push("a", Cause::Change);
    let (key, _) = rig.queue.pop().unwrap();
    rig.event("a", 1);
    rig.queue.finish(&key, DONE, &[1, 2, 3], rig.now);
    rig.event("a", 2);
    assert!(rig.run(DONE, &[]).is_some());
    rig.event("a", 3);
    assert_eq!(rig.run(DONE, &[]), None);
    rig.event("b", 3);
    assert_eq!(rig.run(DONE, &[]).unwrap(), "b", "to another object the write is someone else's");
}

#[test]
fn backoff_survives_own_writes_and_changes_but_not_success_or_a_new_spec() {
    for reset in [Some(Cause::NewSpec), None] {
        let mut rig = Rig::new();
        rig.push("a", Cause::Change);
        let mut gaps = Vec::new();
        for stamp in 0..20 {
            rig.run(Ending::Failed, &[stamp]).unwrap();
            rig.event("a", stamp);
            rig.push("a", Cause::Routine);
            assert_eq!(rig.run(DONE, &[]), None);
            gaps.push(rig.wait());
        }
        assert!(gaps[..16].is_sorted() && gaps[19] >= BACKOFF.cap * 4 / 5 && gaps[19] <= BACKOFF.cap, "{gaps:?}");

        rig.run(Ending::Failed, &[]).unwrap();
        rig.push("a", Cause::Change);
        rig.run(Ending::Failed, &[]).unwrap();
        assert!(rig.wait() >= BACKOFF.cap * 4 / 5);
        match reset {
            Some(cause) => rig.push("a", cause),
            None => drop((rig.run(Ending::Succeeded(Some(Duration::from_secs(1))), &[]), rig.wait())),
        }
        rig.run(Ending::Failed, &[]).unwrap();
        assert!(rig.wait() <= BACKOFF.first);
    }
}

#[test]
fn a_parked_object_waits_for_someone_elses_change() {
    let mut rig = Rig::new();
    rig.push("a", Cause::Change);
    rig.run(Ending::Parked, &[1]);
    rig.event("a", 1);
    assert_eq!((rig.run(DONE, &[]), rig.queue.next_due()), (None, None));
    rig.event("a", 2);
    assert!(rig.run(DONE, &[]).is_some());
}

#[test]
fn a_hot_loop_stays_slow_across_its_own_timers_until_someone_else_changes_the_object() {
    let mut rig = Rig::new();
    let polling = Ending::Succeeded(Some(Duration::from_secs(3)));
    rig.push("a", Cause::Change);
    let mut waits = Vec::new();
    for stamp in 0..30 {
        rig.run(polling, &[stamp]).unwrap();
        rig.event("a", stamp);
        waits.push(if rig.queue.has_ready() { Duration::ZERO } else { rig.wait() });
    }
    assert!(waits[..10].iter().all(Duration::is_zero) && !waits[10..].iter().any(Duration::is_zero), "{waits:?}");
    assert_eq!(waits[29], Duration::from_secs(3));
    rig.push("a", Cause::Change);
    rig.run(polling, &[99]);
    rig.event("a", 99);
    assert!(rig.run(DONE, &[]).is_some());
}

#[test]
fn no_key_runs_twice_at_once_no_change_is_lost_and_nothing_is_left_behind() {
    for seed in 0..300 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new());
        let (mut running, mut owed, mut own) = (Vec::<ObjectKey>::new(), HashSet::default(), Vec::new());
        for step in 0..400 {
            let name = random.u8(..5).to_string();
            match random.u8(..9) {
                0 => rig.push(&name, Cause::Routine),
                1 | 2 => {
                    rig.push(&name, if random.bool() { Cause::Change } else { Cause::NewSpec });
                    owed.insert(name);
                }
                3 | 4 => {
                    if let Some((key, _)) = rig.queue.pop() {
                        assert!(!running.contains(&key), "seed {seed}");
                        owed.remove(key.name());
                        running.push(key);
                    } else {
                        assert!(owed.iter().all(|name| running.contains(&name.into())), "seed {seed}");
                    }
                }
                5 | 6 if !running.is_empty() => {
                    let key = running.swap_remove(random.usize(..running.len()));
                    let later = Ending::Succeeded(Some(Duration::from_secs(1)));
                    let endings = [DONE, later, Ending::Failed, Ending::Conflicted, Ending::Parked, Ending::Stalled];
                    rig.queue.finish(&key, endings[random.usize(..endings.len())], &[step], rig.now);
                    own.push((key, step));
                }
                7 if !own.is_empty() => {
                    let (key, stamp) = own.swap_remove(random.usize(..own.len()));
                    rig.event(key.name(), stamp);
                }
                _ if rig.queue.next_due().is_some() => drop(rig.wait()),
                _ => {}
            }
        }
        for key in running {
            rig.queue.finish(&key, DONE, &[], rig.now);
        }
        (0..5).for_each(|name| rig.push(&name.to_string(), Cause::NewSpec));
        assert_eq!(std::iter::from_fn(|| rig.run(DONE, &[])).count(), 5, "seed {seed}");
        assert!(rig.queue.items.is_empty() && rig.queue.timers.is_empty(), "seed {seed}");
    }
}
