//! A statement's event counts, which the profile shows and tests use to prove that a path ran.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;

use super::{Cost, this_thread};

macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)+) => {
        /// Something that is counted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $($(#[$doc])* $variant,)+ }

        const NAMES: &[&str] = &[$($name),+];
    };
}

counters! {
    // Scheduling.
    TasksSplit = "tasks_split",
    TasksStolen = "tasks_stolen",
    TasksPreempted = "tasks_preempted",
    TasksOnOwnNode = "tasks_on_own_node",
    TasksOnOtherNode = "tasks_on_other_node",

    FaultsInjected = "faults_injected",

    // Memory.
    BufferBytesReused = "buffer_bytes_reused",
    BufferBytesFresh = "buffer_bytes_fresh",
    Evictions = "evictions",

    // Files.
    FilesPruned = "files_pruned",
    FilesSurveyed = "files_surveyed",

    // Scans.
    RowGroupsPruned = "row_groups_pruned",
    /// Rows of pages that a page index ruled out.
    PageRowsPruned = "page_rows_pruned",
    /// Rows that a Parquet scan tested and dropped.
    ScanRowsFiltered = "scan_rows_filtered",
    /// Filters that were evaluated once for each entry of a dictionary.
    DictionariesFiltered = "dictionaries_filtered",
    ParquetPagesRead = "parquet_pages_read",
    ParquetBytesRead = "parquet_bytes_read",

    // Shuffle and spill.
    RowsShuffled = "rows_shuffled",
    PagesSpilled = "pages_spilled",
    /// As they were in memory.
    BytesSpilled = "bytes_spilled",
    /// After the codec.
    SpillFileBytes = "spill_file_bytes",
    PartitionsSplit = "partitions_split",
    PartitionsRepartitioned = "partitions_repartitioned",

    // Operators.
    BroadcastJoins = "broadcast_joins",
    ShuffledHashJoins = "shuffled_hash_joins",
    SortMergeJoins = "sort_merge_joins",
    /// Groups of an aggregate that needed no merging, since its input was clustered.
    GroupsUnmerged = "groups_unmerged",
    SortRanges = "sort_ranges",
    /// Passes that kept only the rows near those that LIMIT and OFFSET want.
    SortsNarrowed = "sorts_narrowed",
}

type Counts = CachePadded<[AtomicU64; NAMES.len()]>;

/// A handle on one statement's counts. Add once per batch or task, not per row.
#[derive(Clone, Debug)]
pub struct Counters(Arc<[Counts]>);

impl Default for Counters {
    fn default() -> Self {
        Self::new(1)
    }
}

impl Counters {
    /// The first copy is for any thread, and each further one for one worker alone. With no copies, nothing is counted.
    pub fn new(copies: usize) -> Self {
        Self((0..copies).map(|_| CachePadded::new([const { AtomicU64::new(0) }; NAMES.len()])).collect())
    }

    /// What a scan leaves out is counted for the current operator as well.
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        use Counter::{FilesPruned, PageRowsPruned, RowGroupsPruned, ScanRowsFiltered};
        self.add_here(counter, amount);
        if matches!(counter, FilesPruned | RowGroupsPruned | PageRowsPruned | ScanRowsFiltered) {
            Cost::count_for_current(counter, amount);
        }
    }

    pub(super) fn add_here(&self, counter: Counter, amount: u64) {
        let Some((shared, by_worker)) = self.0.split_first().filter(|_| amount > 0) else { return };
        match this_thread::worker().and_then(|worker| by_worker.get(worker)) {
            // An atomic addition would first wait for all that the worker has just written.
            Some(own) => own[counter as usize].store(own[counter as usize].load(Relaxed) + amount, Relaxed),
            None => _ = shared[counter as usize].fetch_add(amount, Relaxed),
        }
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.sum(counter as usize)
    }

    /// Every counter's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.iter().enumerate().map(|(place, name)| (*name, self.sum(place)))
    }

    fn sum(&self, place: usize) -> u64 {
        self.0.iter().map(|counts| counts[place].load(Relaxed)).sum()
    }
}
