//! Every setting, declared once: the table below makes the struct, `SET`, `SHOW ALL` and docs/settings.md.

mod fault;
mod folders;
mod machine;
mod text;

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use crate::error::{Result, error, suggestion};
pub use fault::{Fault, FaultPoint};
pub use folders::AllowedFolders;
use text::{Choice, Count, Flag, Folder, Format, Number, Optional, Size, Units, Zone, choices};

/// A size as settings spell it, such as `256MiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    <Size<1> as Format<u64>>::parse(text, Units::Native)
}

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// Partition numbers fit 16 bits.
type Partitions = Count<1, 65_536>;

choices! {
    /// How joins are run.
    JoinStrategy { Auto = "auto", Broadcast = "broadcast", ShuffledHash = "shuffled_hash", SortMerge = "sort_merge" }
}

choices! {
    /// Which record of block sizes the adaptive rules read.
    BlockSizes { Exact = "exact", Spark = "spark" }
}

choices! {
    /// A set of defaults for the adaptive rules.
    Preset { Native = "native", Spark = "spark" }
}

/// A bound on a size that can also be left to the engine, or turned off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SizeLimit {
    Auto,
    Off,
    Bytes(u64),
}

/// One row of the table.
pub struct Setting {
    pub name: &'static str,
    /// Its names in Spark and DuckDB.
    pub aliases: &'static [&'static str],
    pub doc: &'static str,
    /// Its value under the Spark preset, where that is not the native default.
    spark: Option<&'static str>,
    parse: fn(&mut Settings, &str, Units) -> Result<(), String>,
    show: fn(&Settings) -> String,
    copy: fn(&mut Settings, &Settings),
}

macro_rules! settings {
    ($(#[doc = $doc:literal] $name:ident: $type:ty as $format:ty = $default:expr
        $(, spark $spark:literal)? $(, [$($alias:expr),+])?;)+) => {
        /// The values that one statement runs with.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $doc] pub $name: $type,)+
            /// The one instant that `now()` gives all through the statement, once it has asked.
            pub now: OnceLock<jiff::Timestamp>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)+ now: OnceLock::new() }
            }
        }

        /// All settings, in the order they are shown.
        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: stringify!($name),
            aliases: &[$($($alias),+)?],
            doc: $doc.trim_ascii(),
            spark: settings!(@optional $($spark)?),
            parse: |settings, text, units| {
                let value = <$format as Format<$type>>::parse(text, units);
                settings.$name = value.ok_or_else(<$format as Format<$type>>::expected)?;
                Ok(())
            },
            show: |settings| <$format as Format<$type>>::show(&settings.$name),
            copy: |settings, from| settings.$name.clone_from(&from.$name),
        },)+];
    };
    (@optional) => { None };
    (@optional $value:literal) => { Some($value) };
}

macro_rules! adaptive {
    ($name:literal) => {
        concat!("spark.sql.adaptive.", $name)
    };
}

settings! {
    /// Worker threads. By default, one for each core that the process may use.
    threads: usize as Count<1, 1024> = machine::cores();
    /// Pin each worker to a core, when there is one worker for each core and no other engine is pinned to them.
    pin_workers: bool as Flag = true;
    /// Memory for all queries and loaded tables. By default, up to 80% of the machine's or the cgroup's.
    memory_limit: usize as Size<MIB> = machine::default_memory_limit(), ["max_memory"];
    /// Most of that memory for any one query, which spills to stay within it; `auto` sets no cap.
    query_memory_limit: Option<usize> as Optional<Size<MIB>> = None;
    /// Folder for spill files. By default, the system's temporary folder.
    temp_dir: PathBuf as Folder = std::env::temp_dir(), ["temp_directory", "spark.local.dir"];
    /// Most bytes of spill files at one time; `auto` sets no cap.
    temp_limit: Option<u64> as Optional<Size> = None, ["max_temp_directory_size"];
    /// Compress spilled blocks with LZ4 where that pays.
    spill_compression: bool as Flag = true, ["spark.shuffle.spill.compress"];
    /// The only folders in which files may be read or written, as in `['/data', '/exports']`. SQL can only narrow it.
    allowed_folders: AllowedFolders as AllowedFolders = AllowedFolders::default(), ["allowed_directories"];
    /// Refuse `SET` and `RESET`, in every session. The host program can still change settings.
    lock_settings: bool as Flag = false, ["lock_configuration"];
    /// Time zone in which timestamps with a zone are read and shown.
    time_zone: String as Zone = "UTC".to_owned(), ["timezone", "spark.sql.session.timeZone"];
    /// Rows in a batch.
    batch_rows: usize as Count<1, 65_536> = 4096;
    /// Use SIMD kernels; `false` runs their scalar twins.
    simd: bool as Flag = true;
    /// Rewrite plans and order joins by cost.
    optimizer: bool as Flag = true;
    /// Push the keys of a join's build side into the scans of its other side.
    runtime_filters: bool as Flag = true;
    /// Strategy for every join that can use it: `auto`, `broadcast`, `shuffled_hash` or `sort_merge`.
    join_strategy: JoinStrategy as Choice = JoinStrategy::Auto;
    /// Keep the times and counts that profiles show. Turn it off only to measure what they cost.
    metering: bool as Flag = true;
    /// Setting it to `native` or `spark` gives every adaptive setting that engine's default.
    preset: Preset as Choice = Preset::Native;
    /// Re-plan between stages from measured sizes. Gates every adaptive rule.
    adaptive: bool as Flag = true, [adaptive!("enabled")];
    /// Partitions in a shuffle; `auto` chooses from sizes.
    shuffle_partitions: Option<usize> as Optional<Partitions> = None, spark "200", ["spark.sql.shuffle.partitions"];
    /// Partitions before coalescing; `auto` follows `shuffle_partitions`.
    initial_partitions: Option<usize> as Optional<Partitions> = None,
        [adaptive!("coalescePartitions.initialPartitionNum")];
    /// Size that coalescing and skew splitting aim at.
    advisory_partition_size: u64 as Size<1> = 16 * MIB, spark "64MiB", [adaptive!("advisoryPartitionSizeInBytes")];
    /// Split the skewed partitions of a shuffled join.
    skew_join: bool as Flag = true, [adaptive!("skewJoin.enabled")];
    /// Multiple of the median partition that a skewed one must exceed.
    skew_factor: f64 as Number<0> = 5.0, [adaptive!("skewJoin.skewedPartitionFactor")];
    /// Size that a skewed partition must exceed as well.
    skew_threshold: u64 as Size = 16 * MIB, spark "256MiB", [adaptive!("skewJoin.skewedPartitionThresholdInBytes")];
    /// Split a skewed partition even if that costs another shuffle.
    force_skew_join: bool as Flag = true, spark "false", [adaptive!("forceOptimizeSkewedJoin")];
    /// Split either side of any kind of join, where Spark splits only some: the slices share one table and its marks.
    skew_any_join: bool as Flag = true, spark "false";
    /// Merge small neighbouring partitions into one task.
    coalesce_partitions: bool as Flag = true, [adaptive!("coalescePartitions.enabled")];
    /// Coalesce to less than the advisory size if that keeps every worker busy.
    parallelism_first: bool as Flag = true, [adaptive!("coalescePartitions.parallelismFirst")];
    /// Least size of a coalesced partition.
    min_partition_size: u64 as Size = 256 * KIB, spark "1MiB", [adaptive!("coalescePartitions.minPartitionSize")];
    /// Partitions that coalescing aims to leave; `auto` follows `parallelism_first`.
    min_partitions: Option<usize> as Optional<Partitions> = None, [adaptive!("coalescePartitions.minPartitionNum")];
    /// Largest build side that becomes one shared table; `auto` follows the memory limit, and -1 allows none.
    broadcast_threshold: SizeLimit as Size = SizeLimit::Auto, spark "10MiB", ["spark.sql.autoBroadcastJoinThreshold"];
    /// The same bound for measured sizes; `auto` follows `broadcast_threshold`.
    adaptive_broadcast_threshold: Option<SizeLimit> as Optional<Size> = None, [adaptive!("autoBroadcastJoinThreshold")];
    /// A shuffled side with a smaller share of non-empty partitions is not switched to broadcast.
    broadcast_min_fill: f64 as Number<0> = 0.0, spark "0.2", [adaptive!("nonEmptyPartitionRatioForBroadcastJoin")];
    /// Use a shuffled hash join when no build partition is larger than this; 0 turns the rule off.
    shuffled_hash_threshold: u64 as Size = 0, [adaptive!("maxShuffledHashJoinLocalMapThreshold")];
    /// Run a shuffled join as sort-merge unless a rule or hint asks for a hash join.
    prefer_sort_merge: bool as Flag = false, spark "true", ["spark.sql.join.preferSortMergeJoin"];
    /// How many times smaller the build side must be for total sizes to select a shuffled hash join.
    shuffled_hash_factor: u64 as Count<1, 1_000_000> = 3, ["spark.sql.shuffledHashJoinFactor"];
    /// Read a shuffle by map task when its partitioning is no longer needed.
    local_shuffle_read: bool as Flag = true, [adaptive!("localShuffleReader.enabled")];
    /// Split large partitions under the REBALANCE hint.
    rebalance_skew: bool as Flag = true, [adaptive!("optimizeSkewsInRebalancePartitions.enabled")];
    /// Under REBALANCE, a slice below this share of the advisory size joins its neighbour.
    rebalance_small_factor: f64 as Number<0> = 0.2, [adaptive!("rebalancePartitionsSmallPartitionFactor")];
    /// Block sizes that decisions use: `exact`, or `spark` for Spark's compressed ones.
    block_sizes: BlockSizes as Choice = BlockSizes::Exact, spark "spark";
    /// With more partitions than this, Spark's sizes take the highly compressed form.
    highly_compressed_partitions: usize as Count<1, { u32::MAX as u64 }> = 2000,
        ["spark.shuffle.minNumPartitionsToHighlyCompress"];
    /// In that form, blocks this large keep their own size.
    accurate_block_threshold: u64 as Size = 100 * MIB, ["spark.shuffle.accurateBlockThreshold"];
    /// If positive, blocks of this multiple of the median block keep their own size too.
    accurate_block_factor: f64 as Number<-1> = -1.0, ["spark.shuffle.accurateBlockSkewedFactor"];
    /// Most blocks of one map task that `accurate_block_factor` selects.
    accurate_block_count: usize as Count<1, { u32::MAX as u64 }> = 100, ["spark.shuffle.maxAccurateSkewedBlockNumber"];
    /// For tests: spill even when memory is ample.
    force_spill: bool as Flag = false;
    /// For tests: split tasks and partitions even when nothing is skewed.
    force_split: bool as Flag = false;
    /// For tests: give every key the same hash, so that all keys collide.
    constant_hash: bool as Flag = false;
    /// For tests: plan as if each table had this many times its rows, so that small tables get the rewrites of large ones.
    estimate_scale: usize as Count<1, { u32::MAX as u64 }> = 1;
    /// For tests: fail each statement's nth operation of one kind, as in `file_read:3`; `file_read:3+` also fails later ones.
    fault: Option<Fault> as Fault = None;
}

/// The settings that have one value for all sessions of an engine.
const ENGINE_WIDE: &[&str] =
    &["threads", "pin_workers", "memory_limit", "temp_dir", "temp_limit", "allowed_folders", "lock_settings"];

/// Names that circulate but are not Spark's, each with the one that was meant.
const MISTAKEN_NAMES: &[(&str, &str)] = &[
    (adaptive!("skewJoin.skewFactor"), adaptive!("skewJoin.skewedPartitionFactor")),
    (adaptive!("skewJoin.skewedPartitionThreshold"), adaptive!("skewJoin.skewedPartitionThresholdInBytes")),
    (adaptive!("skewJoin.minPartitionSize"), adaptive!("skewJoin.skewedPartitionThresholdInBytes")),
    (adaptive!("maxShuffledHashJoinLocalMapperNumber"), adaptive!("maxShuffledHashJoinLocalMapThreshold")),
];

impl Setting {
    /// Finds a setting by any of its names, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self> {
        if let Some(setting) = SETTINGS.iter().find(|it| it.names().any(|known| known.eq_ignore_ascii_case(name))) {
            return Ok(setting);
        }
        let hint = match MISTAKEN_NAMES.iter().find(|(wrong, _)| wrong.eq_ignore_ascii_case(name)) {
            Some((_, meant)) => suggestion(meant, [*meant]),
            None => suggestion(name, SETTINGS.iter().flat_map(Self::names)),
        };
        let hint = if hint.is_empty() { "; SHOW ALL lists the settings" } else { &hint };
        Err(error!(Setting, "unknown setting \"{name}\"{hint}"))
    }

    /// Its value in `settings`, as text that `set` accepts.
    pub fn value(&self, settings: &Settings) -> String {
        (self.show)(settings)
    }

    pub fn is_engine_wide(&self) -> bool {
        ENGINE_WIDE.contains(&self.name)
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

impl Settings {
    /// Sets one setting from text. Nothing changes if the name or the value is wrong.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let setting = Setting::named(name)?;
        let units = if name.to_ascii_lowercase().starts_with("spark.") { Units::Spark } else { Units::Native };
        (setting.parse)(self, text.trim(), units)
            .map_err(|expected| error!(Setting, "cannot set {name} to '{text}': expected {expected}"))?;
        self.apply_if_preset(setting)
    }

    pub fn take_engine_wide(&mut self, from: &Self) {
        static ROWS: LazyLock<Vec<&Setting>> =
            LazyLock::new(|| SETTINGS.iter().filter(|it| it.is_engine_wide()).collect());
        ROWS.iter().for_each(|setting| (setting.copy)(self, from));
    }

    /// Carries out `SET`, or with no `text` `RESET`, as far as SQL may.
    pub fn change_by_sql(&mut self, name: &str, text: Option<&str>) -> Result<()> {
        let setting = Setting::named(name)?;
        if self.lock_settings {
            return Err(error!(Denied, "cannot change {name}: the settings are locked by lock_settings"));
        }
        let wanted = || text.map_or_else(|| setting.value(&Self::default()), |text| text.trim().to_owned());
        match setting.name {
            "allowed_folders" => self.allowed_folders.check_narrower(&wanted())?,
            "temp_dir" => self.allowed_folders.check(Path::new(&wanted()))?,
            _ => {}
        }
        match text {
            Some(text) => self.set(name, text),
            None => self.reset(name),
        }
    }

    /// Gives one setting its default under the current preset.
    pub fn reset(&mut self, name: &str) -> Result<()> {
        let setting = Setting::named(name)?;
        self.restore(setting)?;
        self.apply_if_preset(setting)
    }

    fn restore(&mut self, setting: &Setting) -> Result<()> {
        match (self.preset, setting.spark) {
            (Preset::Spark, Some(text)) => self.set(setting.name, text)?,
            _ => (setting.copy)(self, &Self::default()),
        }
        Ok(())
    }

    fn apply_if_preset(&mut self, changed: &Setting) -> Result<()> {
        if changed.name != "preset" {
            return Ok(());
        }
        // The adaptive settings are those that the table lists after the preset, up to the test modes.
        let after_preset = SETTINGS.iter().skip_while(|setting| setting.name != "preset").skip(1);
        after_preset.take_while(|setting| setting.name != "force_spill").try_for_each(|setting| self.restore(setting))
    }
}

#[cfg(test)]
mod tests;
