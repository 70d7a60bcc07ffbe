//! A statement's event counts, which the profile shows and tests use to prove that a path ran.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
    SortRanges = "sort_ranges",
    /// Passes that kept only the rows near those that LIMIT and OFFSET want.
    SortsNarrowed = "sorts_narrowed",
}

/// A handle on one statement's counts. All workers share them, so add once per batch or task, not per row.
#[derive(Clone, Debug)]
pub struct Counters(Option<Arc<[AtomicU64; NAMES.len()]>>);

impl Default for Counters {
    fn default() -> Self {
        Self::new(true)
    }
}

impl Counters {
    pub fn new(is_metered: bool) -> Self {
        Self(is_metered.then(|| Arc::new([const { AtomicU64::new(0) }; NAMES.len()])))
    }

    /// What a scan leaves out is counted for the current operator as well.
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        use Counter::{FilesPruned, PageRowsPruned, RowGroupsPruned, ScanRowsFiltered};
        self.add_here(counter, amount);
        if matches!(counter, FilesPruned | RowGroupsPruned | PageRowsPruned | ScanRowsFiltered) {
            super::Cost::count_for_current(counter, amount);
        }
    }

    pub(super) fn add_here(&self, counter: Counter, amount: u64) {
        if let Some(counts) = &self.0 {
            counts[counter as usize].fetch_add(amount, Relaxed);
        }
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0.as_ref().map_or(0, |counts| counts[counter as usize].load(Relaxed))
    }

    /// Every counter's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES
            .iter()
            .zip(self.0.iter().flat_map(|counts| counts.iter()))
            .map(|(name, count)| (*name, count.load(Relaxed)))
    }
}
