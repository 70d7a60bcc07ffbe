//! Goes through a whole text file in parallel, and cuts it into blocks of whole records.
//!
//! A record's start cannot be told from the middle of a file, since a line break may be quoted. So each range starts
//! at a guess, and is believed only if the range before it, itself believed, ends exactly there. If not, it is done
//! again from the true start. A compressed file is cut by whichever worker decompresses the next block.

use std::any::{Any, TypeId};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::source::{Fault, Stream, TextFile};
use crate::error::Result;
use crate::runtime::{Context, Counter, PoolBuffer, Reservation, TimedLock};
use crate::storage::input::Version;
use crate::storage::options::TextOptions;

const MOST_RECORD_BYTES: usize = 256 << 20;
/// A block has about a batch of rows of this length, and at the default size fits the L2 cache.
const USUAL_ROW_BYTES: usize = 64;
const BLOCKS_PER_RANGE: usize = 16;
const GUESS_BYTES: usize = 16 << 10;
/// However small the blocks, no text of this length counts as long.
const SHORT_BYTES: usize = 64 << 10;
/// The surveys that are kept may have this many blocks and columns in all.
const MOST_KEPT: usize = 1 << 19;

/// What one format does in a survey.
pub trait Survey: Sync {
    type Findings: Send;

    fn no_findings(&self) -> Self::Findings;
    /// Where a record seems to start, in text that starts anywhere.
    fn guess_start(&self, text: &[u8]) -> Option<usize>;
    /// At least the memory that it takes to find the records of `text` and their values.
    fn index_bytes(&self, text: &[u8]) -> usize;
    /// The length of the whole records that `text` starts with.
    fn whole_records(&self, text: &[u8]) -> usize;
    /// Checks those records, and returns their length and the number of rows.
    fn inspect(&self, text: &[u8], findings: &mut Self::Findings) -> Result<(usize, usize), Fault>;
    fn merge(&self, findings: &mut Self::Findings, later: Self::Findings);
    /// What it means that a record does not end.
    fn unfinished(&self) -> &'static str;
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub offset: u64,
    pub bytes: u32,
    pub rows: u32,
}

/// A file's blocks, which follow one another without gaps, and what its format has learnt.
pub struct Surveyed<F> {
    pub blocks: Arc<[Block]>,
    pub findings: F,
}

fn block_bytes(context: &Context) -> usize {
    context.settings.batch_rows * USUAL_ROW_BYTES
}

/// Sets aside the `bytes` that it takes to work on `text`, if long records have made that longer than blocks are.
/// Those of a usual block count as part of the batch that a worker has in hand.
pub fn reserve_if_long(text: &[u8], bytes: impl FnOnce() -> usize, context: &Context) -> Result<Option<Reservation>> {
    let is_long = text.len() > (2 * block_bytes(context)).max(SHORT_BYTES);
    is_long.then(|| context.memory.reserve("a long row of text", bytes())).transpose()
}

type Kept = HashMap<(Version, TypeId, bool, TextOptions, usize), Arc<dyn Any + Send + Sync>>;
static KEPT: LazyLock<Mutex<(Kept, usize)>> = LazyLock::new(Mutex::default);

/// Opens and surveys files, unless that was done before. `columns` tells how many a survey found.
pub fn survey_files<F: Send + Sync + 'static>(
    paths: &[PathBuf],
    options: &TextOptions,
    context: &Arc<Context>,
    survey: impl Fn(&TextFile) -> Result<Surveyed<F>> + Sync,
    columns: fn(&F) -> usize,
) -> Result<Vec<(TextFile, Arc<Surveyed<F>>)>> {
    let recall = |file: &TextFile| {
        let key =
            (file.version.clone(), TypeId::of::<F>(), file.is_sequential(), options.clone(), block_bytes(context));
        if let Some(known) = KEPT.lock().0.get(&key).and_then(|known| known.clone().downcast().ok()) {
            return Ok(known);
        }
        let may_keep = file.version.is_settled();
        context.counters.add(Counter::FilesSurveyed, 1);
        let surveyed = Arc::new(survey(file)?);
        let (kept, weight) = &mut *KEPT.lock();
        if *weight > MOST_KEPT {
            (*kept, *weight) = Default::default();
        }
        if may_keep {
            *weight += surveyed.blocks.len() + 8 * (columns(&surveyed.findings) + 4);
            kept.insert(key, surveyed.clone());
        }
        Ok(surveyed)
    };
    // Workers share out the small and the compressed files, and then join in on each large one.
    let small = (2 * BLOCKS_PER_RANGE * block_bytes(context)) as u64;
    let opened = context.map("open files", paths.iter().collect(), |path| {
        let file = TextFile::open(path, options)?;
        let alone = paths.len() > 1 && (file.is_sequential() || file.version.bytes <= small);
        Ok((alone.then(|| recall(&file)).transpose()?, file))
    })?;
    opened.into_iter().map(|(done, file)| done.map_or_else(|| recall(&file), Ok).map(|done| (file, done))).collect()
}

/// Surveys the records from `start` on.
pub fn survey<S: Survey>(
    format: &S,
    file: &TextFile,
    start: u64,
    context: &Arc<Context>,
) -> Result<Surveyed<S::Findings>> {
    let job = Job { format, file, context };
    let whole = if file.is_sequential() { job.in_turns(start) } else { job.in_ranges(start) }?;
    Ok(Surveyed { blocks: whole.blocks.into(), findings: whole.findings })
}

struct Job<'a, S> {
    format: &'a S,
    file: &'a TextFile,
    context: &'a Arc<Context>,
}

/// Whole records that follow one another, and what is wrong with the next, if anything.
struct Stretch<F> {
    offsets: Range<u64>,
    blocks: Vec<Block>,
    findings: F,
    fault: Option<Fault>,
}

impl<S: Survey> Job<'_, S> {
    fn stretch_at(&self, offset: u64) -> Stretch<S::Findings> {
        Stretch { offsets: offset..offset, blocks: Vec::new(), findings: self.format.no_findings(), fault: None }
    }

    fn reserve_index(&self, text: &[u8]) -> Result<Option<Reservation>> {
        reserve_if_long(text, || self.format.index_bytes(text), self.context)
    }

    /// Adds the whole records of `text`, and returns their length.
    fn inspect(&self, stretch: &mut Stretch<S::Findings>, text: &[u8]) -> Result<usize> {
        let (offset, _index) = (stretch.offsets.end, self.reserve_index(text)?);
        let inspected = self.format.inspect(text, &mut stretch.findings);
        match inspected.and_then(|(bytes, rows)| Fault::unless_utf8(&text[..bytes]).map(|()| (bytes, rows))) {
            Ok((0, _)) => {}
            Ok((bytes, rows)) => {
                stretch.blocks.push(Block { offset, bytes: bytes as u32, rows: rows as u32 });
                stretch.offsets.end += bytes as u64;
            }
            Err(fault) => stretch.fault = Some(fault.after(offset)),
        }
        Ok((stretch.offsets.end - offset) as usize)
    }

    fn join(&self, whole: &mut Stretch<S::Findings>, next: Stretch<S::Findings>) -> Result<()> {
        if let Some(fault) = next.fault {
            return Err(self.file.explain(fault));
        }
        whole.offsets.end = next.offsets.end;
        whole.blocks.extend(next.blocks);
        self.format.merge(&mut whole.findings, next.findings);
        Ok(())
    }

    fn unfinished(&self, offset: u64, window: &Window) -> Fault {
        let cause = match window.is_at_end {
            true => self.format.unfinished().into(),
            false => format!("the row is longer than {} MiB, or {}", MOST_RECORD_BYTES >> 20, self.format.unfinished()),
        };
        Fault { offset, cause }
    }

    fn in_ranges(&self, start: u64) -> Result<Stretch<S::Findings>> {
        let step = BLOCKS_PER_RANGE * block_bytes(self.context);
        let near = (start..self.file.version.bytes).step_by(step).skip(1).collect();
        let guesses = self.context.map("cut text", near, |near| {
            Ok(self.format.guess_start(&self.file.read(near, GUESS_BYTES.min(step))?).map(|at| near + at as u64))
        })?;
        let inside = guesses.into_iter().flatten().filter(|&guess| guess < self.file.version.bytes);
        let cuts: Vec<_> = [start].into_iter().chain(inside).chain([u64::MAX]).collect();
        let mut whole = self.stretch_at(start);
        // In waves, so that a fault near the start of a large file is told soon.
        for wave in cuts.windows(2).collect::<Vec<_>>().chunks(64 * self.context.workers()) {
            let guessed = self.context.map("survey text", wave.into(), |cut| Ok(self.range(cut[0]..cut[1]).ok()))?;
            for (guessed, cut) in guessed.into_iter().zip(wave) {
                let believed = guessed.filter(|guessed| guessed.offsets.start == whole.offsets.end);
                let next = believed.map_or_else(|| self.range(whole.offsets.end..cut[1]), Ok)?;
                self.join(&mut whole, next)?;
            }
        }
        Ok(whole)
    }

    /// The whole records in a range, given that one starts where it does.
    fn range(&self, range: Range<u64>) -> Result<Stretch<S::Findings>> {
        let mut stretch = self.stretch_at(range.start);
        let mut window = Window::new(self.file, range.clone(), self.context)?;
        let mut used = 0;
        while stretch.fault.is_none() && !window.is_at_end {
            if !window.advance(used, self.context)? {
                stretch.fault = Some(self.unfinished(stretch.offsets.end, &window));
                break;
            }
            used = self.inspect(&mut stretch, window.text())?;
        }
        if stretch.fault.is_none() && range.end == u64::MAX && used < window.text().len() {
            stretch.fault = Some(self.unfinished(stretch.offsets.end, &window));
        }
        Ok(stretch)
    }

    fn in_turns(&self, start: u64) -> Result<Stretch<S::Findings>> {
        let shared = Mutex::new((Window::new(self.file, start..u64::MAX, self.context)?, start, 0));
        let next_block = || -> Result<Option<(u64, PoolBuffer<u8>)>> {
            let (window, offset, used) = &mut *shared.timed_lock();
            while !window.is_at_end && window.advance(*used, self.context)? {
                let _index = self.reserve_index(window.text())?;
                *used = self.format.whole_records(window.text());
                if *used > 0 {
                    let mut text = self.context.memory.allocate("text scan", *used)?;
                    text.copy_from_slice(&window.text()[..*used]);
                    return Ok(Some((std::mem::replace(offset, *offset + *used as u64), text)));
                }
            }
            Ok(None)
        };
        let mut whole = self.stretch_at(start);
        for wave in 0.. {
            // Short waves first, since most files are small.
            let turns = vec![(); (1 << wave.min(5)) * self.context.workers()];
            let mut stretches = self.context.map("survey text", turns, |()| {
                let Some((offset, text)) = next_block()? else { return Ok(None) };
                let mut stretch = self.stretch_at(offset);
                if self.inspect(&mut stretch, &text)? < text.len() && stretch.fault.is_none() {
                    stretch.fault = Some(Fault { offset: stretch.offsets.end, cause: self.format.unfinished().into() });
                }
                Ok(Some(stretch))
            })?;
            stretches.sort_by_key(|stretch| stretch.as_ref().map(|stretch| stretch.offsets.start));
            let is_last = stretches[0].is_none();
            stretches.into_iter().flatten().try_for_each(|next| self.join(&mut whole, next))?;
            if is_last {
                break;
            }
        }
        let (window, offset, used) = shared.into_inner();
        if used < window.text().len() { Err(self.file.explain(self.unfinished(offset, &window))) } else { Ok(whole) }
    }
}

/// A buffer that moves along a range of text.
struct Window {
    stream: Stream,
    buffer: PoolBuffer<u8>,
    filled: usize,
    bytes_left: u64,
    is_at_end: bool,
}

impl Window {
    fn new(file: &TextFile, range: Range<u64>, context: &Arc<Context>) -> Result<Self> {
        let all = if file.is_sequential() { usize::MAX } else { file.version.bytes as usize + 2 };
        let buffer = context.memory.allocate("text scan", block_bytes(context).min(all))?;
        Ok(Self {
            stream: file.stream(range.start)?,
            buffer,
            filled: 0,
            bytes_left: range.end - range.start,
            is_at_end: false,
        })
    }

    fn text(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Drops the first `used` bytes and reads on. False if nothing is used of a buffer that may grow no more.
    fn advance(&mut self, used: usize, context: &Arc<Context>) -> Result<bool> {
        context.check_cancelled()?;
        self.buffer.copy_within(used..self.filled, 0);
        self.filled -= used;
        if self.filled >= MOST_RECORD_BYTES {
            return Ok(false);
        }
        if self.filled == self.buffer.len() {
            let mut larger = context.memory.allocate("text scan", 2 * self.filled)?;
            larger[..self.filled].copy_from_slice(self.text());
            self.buffer = larger;
        }
        // Blocks go back to their size after a long record.
        let room = (self.buffer.len() - self.filled).min(block_bytes(context).max(self.filled));
        let wanted = self.bytes_left.min(room as u64) as usize;
        let read = self.stream.fill(&mut self.buffer[self.filled..][..wanted])?;
        (self.filled, self.bytes_left) = (self.filled + read, self.bytes_left - read as u64);
        self.is_at_end = read < wanted || self.bytes_left == 0;
        Ok(true)
    }
}
