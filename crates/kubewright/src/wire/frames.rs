//! Cuts list and watch responses into objects as their bytes arrive.

use std::error::Error;

use serde::Deserialize;

use super::{
    Skim,
    scan::{Scanner, Stop},
};

/// The most that is buffered for one object. Objects past the smaller limit of an entry are
/// reported one by one; past this one the response is given up.
pub(super) const MAX_FRAME: usize = 64 << 20;
/// An item cut off by the end of the buffer is read twice, so wait for many items.
const MIN_BATCH: usize = 64 << 10;

type Fault = Box<dyn Error + Send + Sync>;

fn check_size(buffer: &[u8]) -> Result<(), Fault> {
    if buffer.len() > MAX_FRAME {
        return Err(format!("the response holds an object of more than {} MiB", MAX_FRAME >> 20).into());
    }
    Ok(())
}

pub(crate) struct Event<'a> {
    pub(crate) action: Action,
    pub(crate) object: Skim<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<'a> Event<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Result<Self, Fault> {
        let (mut scanner, mut action, mut object) = (Scanner::new(str::from_utf8(line)?), "", None);
        scanner.expect(b'{')?;
        while let Some(name) = scanner.name()? {
            match name {
                "type" => action = scanner.value()?,
                "object" => object = Some(Skim::read(&mut scanner)?),
                _ => _ = scanner.value()?,
            }
        }
        let action = match action.trim_matches('"') {
            "ADDED" => Action::Added,
            "MODIFIED" => Action::Modified,
            "DELETED" => Action::Deleted,
            "BOOKMARK" => Action::Bookmark,
            "ERROR" => Action::Error,
            _ => return Err(Stop::Malformed.into()),
        };
        Ok(Self { action, object: object.ok_or(Stop::Malformed)? })
    }
}

/// Splits a watch into its lines, copying only those that span chunks.
#[derive(Default)]
pub(crate) struct LineReader {
    unfinished: Vec<u8>,
}

impl LineReader {
    pub(crate) fn feed(
        &mut self,
        mut chunk: &[u8],
        mut on_line: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let line = if self.unfinished.is_empty() {
                &chunk[..end]
            } else {
                self.unfinished.extend_from_slice(&chunk[..end]);
                &self.unfinished
            };
            if !line.trim_ascii().is_empty() {
                on_line(line)?;
            }
            self.unfinished.clear();
            self.unfinished.shrink_to(MIN_BATCH);
            chunk = &chunk[end + 1..];
        }
        self.unfinished.extend_from_slice(chunk);
        check_size(&self.unfinished)
    }
}

/// The metadata of one page of a list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Page {
    pub(crate) resource_version: String,
    #[serde(rename = "continue")]
    pub(crate) next: String,
}

#[derive(Default)]
pub(super) struct PageReader {
    buffer: Vec<u8>,
    /// The length of what the last attempt left unread.
    left: usize,
    place: Place,
    page: Page,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Members,
    Items,
    End,
}

impl PageReader {
    pub(super) fn feed(&mut self, chunk: &[u8], on_item: &mut dyn FnMut(Skim<'_>)) -> Result<(), Fault> {
        self.buffer.extend_from_slice(chunk);
        // Doubling keeps the rereading of one huge item linear.
        if self.buffer.len() >= MIN_BATCH.max(2 * self.left).min(MAX_FRAME) {
            self.read(on_item)?;
        }
        check_size(&self.buffer)
    }

    pub(super) fn finish(mut self, on_item: &mut dyn FnMut(Skim<'_>)) -> Result<Page, Fault> {
        self.read(on_item)?;
        if self.place == Place::End { Ok(self.page) } else { Err("the list ended early".into()) }
    }

    fn read(&mut self, on_item: &mut dyn FnMut(Skim<'_>)) -> Result<(), Fault> {
        // Stopping at a brace never cuts a character in two.
        let end = memchr::memrchr(b'}', &self.buffer).map_or(0, |at| at + 1);
        let (mut scanner, mut used) = (Scanner::new(str::from_utf8(&self.buffer[..end])?), 0);
        while self.place != Place::End {
            match self.place.step(&mut scanner, &mut self.page, on_item) {
                Ok(place) => (self.place, used) = (place, scanner.position()),
                Err(Stop::CutOff) => break,
                Err(malformed) => return Err(malformed.into()),
            }
        }
        self.buffer.drain(..used);
        self.left = self.buffer.len();
        Ok(())
    }
}

impl Place {
    /// Reads one bracket, member or item, and returns where that leads.
    fn step(
        &self,
        scanner: &mut Scanner<'_>,
        page: &mut Page,
        on_item: &mut dyn FnMut(Skim<'_>),
    ) -> Result<Self, Stop> {
        match self {
            Self::Start => scanner.expect(b'{')?,
            Self::Items if scanner.takes(b']')? => {}
            Self::Items => {
                on_item(Skim::read(scanner)?);
                return Ok(Self::Items);
            }
            Self::Members | Self::End => match scanner.name()? {
                None => return Ok(Self::End),
                Some("items") if scanner.takes(b'[')? => return Ok(Self::Items),
                Some("metadata") => *page = serde_json::from_str(scanner.value()?).map_err(|_| Stop::Malformed)?,
                Some(_) => _ = scanner.value()?,
            },
        }
        Ok(Self::Members)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json::samples;

    fn chunks<'a>(random: &mut fastrand::Rng, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
        let next = || bytes.split_off(..random.usize(1..40).min(bytes.len())).filter(|chunk| !chunk.is_empty());
        std::iter::from_fn(next).collect()
    }

    fn spec(item: &Skim<'_>) -> Value {
        serde_json::from_str(item.member("spec").unwrap_or("null")).unwrap()
    }

    #[test]
    fn a_page_yields_the_same_items_wherever_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let specs: Vec<_> = (0..random.u8(..6)).map(|_| samples::value(&mut random, 3)).collect();
            let items: Vec<_> = specs.iter().map(|spec| json!({"metadata": {}, "spec": spec, "z": -1.5e3})).collect();
            let list =
                json!({"apiVersion": "v1", "items": items, "metadata": {"resourceVersion": "7", "continue": "c"}});
            let text = if random.bool() { format!("{list:#}") } else { format!("{list}\n") };

            let (mut reader, mut found) = (PageReader::default(), Vec::new());
            for chunk in chunks(&mut random, text.as_bytes()) {
                reader.feed(chunk, &mut |item| found.push(spec(&item))).unwrap();
                reader.read(&mut |item| found.push(spec(&item))).unwrap();
            }
            let page = reader.finish(&mut |item| found.push(spec(&item))).unwrap();
            assert_eq!((found, &*page.resource_version, &*page.next), (specs, "7", "c"));

            let mut cut_short = PageReader::default();
            cut_short.feed(&text.as_bytes()[..random.usize(..text.len() - 1)], &mut |_| {}).unwrap();
            assert!(cut_short.finish(&mut |_| {}).is_err());
        }
    }

    #[test]
    fn a_watch_yields_the_same_events_wherever_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(6);
        let specs: Vec<_> = (0..500).map(|_| samples::value(&mut random, 3)).collect();
        let line = |spec| format!("{}\n", json!({"type": "ADDED", "object": {"spec": spec}}));
        let text: String = specs.iter().map(line).collect();
        let (mut reader, mut found) = (LineReader::default(), Vec::new());
        for chunk in chunks(&mut random, text.as_bytes()) {
            reader.feed(chunk, |line| Event::parse(line).map(|event| found.push(spec(&event.object)))).unwrap();
        }
        assert_eq!(found, specs);
    }

    #[test]
    fn an_endless_object_is_refused() {
        let (mut reader, chunk) = (LineReader::default(), vec![b' '; 1 << 20]);
        assert!((0..70).any(|_| reader.feed(&chunk, |_| Ok(())).is_err()));
    }
}
