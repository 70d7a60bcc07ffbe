//! Writes rows to files, in their order.
//!
//! Rows are taken in waves that fit in memory. Each wave is cut into partitions and those into pieces, the pieces are
//! encoded in parallel, and each partition then appends its own in order. A piece's size is known before it is
//! written, which is what holds files to a target size.

mod csv;
mod ipc;
mod markdown;
mod options;
mod parquet;
mod partition;
mod staging;
mod stream;
mod target;
mod text;
mod waves;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use options::CsvStyle;
pub use options::WriteOptions;
use partition::Partitioner;
pub use stream::{TextFormat, write_stream};
use target::{Output, Target};
use waves::{WAVES_IN_MEMORY, Wave, Waves, cut};

use super::format::Format;
use super::unique_names;
use crate::error::{Error, Result};
use crate::runtime::{Context, Reservation};
use crate::vector::{Batch, Field};

/// A file of a target size is filled with about this many pieces, so that it falls little short.
const PIECES_PER_FILE: f64 = 4.0;

/// What an unfinished file takes besides what it keeps of its pieces.
const OPEN_FILE_BYTES: usize = 10 << 10;

/// One file format.
trait Encoder: Sync {
    /// Rows that are encoded and can go into any file.
    type Piece: Send;
    type File: Send;

    /// The most rows in a piece.
    fn piece_rows(&self) -> usize;
    /// A piece, and at least as many bytes as it adds to a file.
    fn encode(&self, batches: &[Batch]) -> Result<(Self::Piece, u64)>;
    /// At least the size of a file with no rows.
    fn empty_bytes(&self) -> u64;
    /// The memory that an unfinished file keeps for each of its pieces.
    fn kept_bytes(&self) -> usize {
        0
    }
    fn begin(&self, output: Output) -> io::Result<Self::File>;
    /// Flushes the output, which gives up its descriptor.
    fn append(&self, file: &mut Self::File, piece: Self::Piece) -> io::Result<()>;
    fn finish(&self, file: Self::File) -> io::Result<()>;
}

/// Writes all batches that `next` gives, and returns the number of rows.
pub fn write_files(
    fields: &[Field],
    next: &mut dyn FnMut() -> Result<Option<Batch>>,
    options: &WriteOptions,
    context: &Arc<Context>,
) -> Result<u64> {
    let fields = with_unique_names(fields);
    let partitioner = Partitioner::new(&fields, options, context)?;
    let stored = partitioner.stored_fields(&fields);
    let job =
        Job { partitioner, target: Target::prepare(options, &context.settings.allowed_folders)?, options, context };
    let rows = match options.format {
        Format::Parquet => job.run(&parquet::ParquetEncoder::new(stored, options)?, next),
        Format::Arrow => job.run(&ipc::IpcEncoder::new(stored)?, next),
        Format::Csv | Format::Json => job.run(&text::TextEncoder::new(stored, options, context)?, next),
    }?;
    job.target.commit()?;
    Ok(rows)
}

fn with_unique_names(fields: &[Field]) -> Vec<Field> {
    let names = unique_names(fields.iter().map(|field| field.name.clone()));
    names.into_iter().zip(fields).map(|(name, field)| Field::new(name, field.ty.clone())).collect()
}

struct Job<'a> {
    partitioner: Partitioner,
    target: Target<'a>,
    options: &'a WriteOptions,
    context: &'a Arc<Context>,
}

/// The files of one partition, of which the last may be unfinished.
struct Series<F> {
    files: usize,
    open: Option<F>,
    open_bytes: u64,
    /// The memory that the unfinished file takes.
    kept_bytes: usize,
}

impl<F> Default for Series<F> {
    fn default() -> Self {
        Self { files: 0, open: None, open_bytes: 0, kept_bytes: 0 }
    }
}

impl Job<'_> {
    fn run<E: Encoder>(&self, encoder: &E, next: &mut dyn FnMut() -> Result<Option<Batch>>) -> Result<u64> {
        let workers = self.context.workers();
        let most_rows = if self.partitioner.splits() { usize::MAX } else { encoder.piece_rows() * workers };
        let mut partitions = BTreeMap::new();
        let mut kept = self.context.memory.reserve("COPY", 0)?;
        let mut waves = Waves::new("COPY", next, most_rows, self.context)?;
        let (mut rows, mut encoded_bytes) = (0, 0);
        while let Some((wave, reserved)) = waves.next()? {
            let row_bytes = if rows == 0 { 0.0 } else { encoded_bytes as f64 / rows as f64 };
            let piece_rows = self.piece_rows(encoder, &wave, row_bytes, !waves.has_ended());
            rows += wave.rows as u64;
            encoded_bytes += self.write_wave(encoder, wave, piece_rows, &mut partitions, waves.has_ended())?;
            drop(reserved);
            self.bound_kept(encoder, &mut partitions, &mut kept)?;
        }
        if partitions.is_empty() && !self.partitioner.splits() {
            let file = self.target.create("", 0).and_then(|output| encoder.begin(output));
            file.and_then(|file| encoder.finish(file)).map_err(|cause| self.failed(cause))?;
        }
        self.finish_all(encoder, &mut partitions)?;
        Ok(rows)
    }

    fn finish_all<E: Encoder>(&self, encoder: &E, partitions: &mut BTreeMap<String, Series<E::File>>) -> Result<()> {
        let open = partitions.values_mut().filter_map(|series| series.open.take()).collect();
        self.context
            .map("finish files", open, |file| encoder.finish(file).map_err(|cause| self.failed(cause)))
            .map(drop)
    }

    /// Reserves what unfinished files keep for their footers. If that grows too large, a folder gets new files.
    fn bound_kept<E: Encoder>(
        &self,
        encoder: &E,
        partitions: &mut BTreeMap<String, Series<E::File>>,
        kept: &mut Reservation,
    ) -> Result<()> {
        let bytes = partitions.values().filter(|series| series.open.is_some()).map(|series| series.kept_bytes).sum();
        if self.options.is_folder() && bytes > 2 * self.context.memory.limit() / WAVES_IN_MEMORY {
            self.finish_all(encoder, partitions)?;
            return kept.resize(0);
        }
        kept.resize(bytes)
    }

    /// `row_bytes` is the encoded size of a row so far, or 0 if that is not known yet.
    fn piece_rows(&self, encoder: &impl Encoder, wave: &Wave, row_bytes: f64, is_full: bool) -> usize {
        let mut rows = encoder.piece_rows();
        if is_full {
            rows = rows.min(wave.rows.div_ceil(self.context.workers()));
        }
        if let Some(file_bytes) = self.options.file_bytes {
            let row_bytes = if row_bytes > 0.0 { row_bytes } else { wave.bytes as f64 / wave.rows as f64 };
            rows = rows.min((file_bytes as f64 / PIECES_PER_FILE / row_bytes) as usize);
        }
        rows.max(1)
    }

    /// Returns the encoded size of the wave.
    fn write_wave<E: Encoder>(
        &self,
        encoder: &E,
        wave: Wave,
        piece_rows: usize,
        partitions: &mut BTreeMap<String, Series<E::File>>,
        is_last: bool,
    ) -> Result<u64> {
        let mut tasks = Vec::new();
        for (partition, batches) in self.partitioner.split(wave.batches, self.context)? {
            tasks.extend(cut(batches, piece_rows).into_iter().map(|piece| (partition.clone(), piece)));
        }
        let encoded = self
            .context
            .map("encode", tasks, |(partition, batches)| Ok((partition, self.encode(encoder, batches)?)))?;
        let bytes = encoded.iter().flat_map(|(_, pieces)| pieces).map(|(_, bytes)| bytes).sum();
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        encoded.into_iter().for_each(|(partition, pieces)| by_partition.entry(partition).or_default().extend(pieces));
        let tasks = by_partition.into_iter().map(|(name, pieces)| (partitions.remove(&name), name, pieces)).collect();
        partitions.extend(self.context.map("write", tasks, |(series, name, pieces)| {
            let mut series = series.unwrap_or_default();
            self.append(encoder, &name, &mut series, pieces, is_last).map_err(|cause| self.failed(cause))?;
            Ok((name, series))
        })?);
        Ok(bytes)
    }

    /// Encodes rows as one piece or, if that is too large for a file, as several.
    fn encode<E: Encoder>(&self, encoder: &E, batches: Vec<Batch>) -> Result<Vec<(E::Piece, u64)>> {
        let (piece, bytes) = encoder.encode(&batches)?;
        let rows: usize = batches.iter().map(Batch::rows).sum();
        match self.options.file_bytes {
            Some(most) if rows > 1 && bytes + encoder.empty_bytes() > most => {
                drop(piece);
                let parts = (2 * bytes / most).max(2) as usize;
                let mut pieces = Vec::new();
                for part in cut(batches, rows.div_ceil(parts)) {
                    pieces.extend(self.encode(encoder, part)?);
                }
                Ok(pieces)
            }
            _ => Ok(vec![(piece, bytes)]),
        }
    }

    fn append<E: Encoder>(
        &self,
        encoder: &E,
        partition: &str,
        series: &mut Series<E::File>,
        pieces: Vec<(E::Piece, u64)>,
        is_last: bool,
    ) -> io::Result<()> {
        for (piece, bytes) in pieces {
            let overflows = self.options.file_bytes.is_some_and(|most| series.open_bytes + bytes > most);
            if let Some(full) = series.open.take_if(|_| overflows) {
                encoder.finish(full)?;
            }
            let file = match &mut series.open {
                Some(file) => file,
                None => {
                    let output = self.target.create(partition, series.files)?;
                    (series.files, series.open_bytes) = (series.files + 1, encoder.empty_bytes());
                    series.kept_bytes = if encoder.kept_bytes() > 0 { OPEN_FILE_BYTES } else { 0 };
                    series.open.insert(encoder.begin(output)?)
                }
            };
            encoder.append(file, piece)?;
            series.open_bytes += bytes;
            series.kept_bytes += encoder.kept_bytes();
        }
        series.open.take_if(|_| is_last).map_or(Ok(()), |file| encoder.finish(file))
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::io("write", &self.options.path, cause)
    }
}
