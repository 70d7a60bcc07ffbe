//! The bytes of a text file as UTF-8, whatever its compression and encoding.
//!
//! Invariant: the text ends with a line break; one is added if the file has none. Offsets count bytes of that text.

use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result, error};
use crate::storage::format::Compression;
use crate::storage::input::{Input, LocalFile, Version};
use crate::storage::options::TextOptions;

const READ_BYTES: usize = 64 << 10;

/// Something wrong at an offset in some text.
#[derive(Debug)]
pub struct Fault {
    pub offset: u64,
    pub cause: String,
}

impl Fault {
    pub fn new(offset: usize, cause: impl Display) -> Self {
        Self { offset: offset as u64, cause: cause.to_string() }
    }

    /// The same fault, in a text that has `bytes` more before it.
    pub fn after(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub fn unless_utf8(text: &[u8]) -> Result<(), Self> {
        let cause = "the text is not UTF-8; give its encoding, as in encoding = 'latin-1'";
        simdutf8::compat::from_utf8(text).map(drop).map_err(|invalid| Self::new(invalid.valid_up_to(), cause))
    }
}

#[derive(Clone, Debug)]
pub struct TextFile {
    pub path: PathBuf,
    pub version: Version,
    compression: Compression,
    encoding: &'static Encoding,
}

impl TextFile {
    pub fn open(path: &Path, options: &TextOptions) -> Result<Self> {
        let version = LocalFile::open(path)?.version().clone();
        let compression = options.compression.unwrap_or_else(|| Compression::of_name(path));
        let file = Self { path: path.into(), version, compression, encoding: UTF_8 };
        let marked = Encoding::for_bom(&file.read(0, 3)?).map(|(encoding, _)| encoding);
        Ok(Self { encoding: marked.or(options.encoding).unwrap_or(UTF_8), ..file })
    }

    /// Whether reaching an offset means decoding all before it.
    pub fn is_sequential(&self) -> bool {
        self.compression != Compression::None || self.encoding != UTF_8
    }

    pub fn stream(&self, offset: u64) -> Result<Stream> {
        let input = LocalFile::reopen(&self.path, &self.version)?;
        let stored = Stored { input, offset: if self.is_sequential() { 0 } else { offset } };
        let buffered = |stored| BufReader::with_capacity(READ_BYTES, stored);
        let mut bytes: Box<dyn Read + Send> = match self.compression {
            Compression::None => Box::new(stored),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stored))),
            Compression::Zstd => {
                Box::new(zstd::Decoder::with_buffer(buffered(stored)).map_err(|cause| self.failed(cause))?)
            }
        };
        if self.encoding != UTF_8 {
            bytes = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).build(bytes));
        }
        if self.is_sequential() {
            io::copy(&mut bytes.by_ref().take(offset), &mut io::sink()).map_err(|cause| self.failed(cause))?;
        }
        Ok(Stream { bytes, path: self.path.clone(), in_line: false })
    }

    /// Up to `len` bytes; fewer only at the end.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut text = vec![0; if self.is_sequential() { len } else { len.min(self.version.bytes as usize + 1) }];
        let filled = self.stream(offset)?.fill(&mut text)?;
        text.truncate(filled);
        Ok(text)
    }

    fn failed(&self, cause: io::Error) -> Error {
        failed(&self.path, cause)
    }

    /// Names the file and the line.
    pub fn explain(&self, fault: Fault) -> Error {
        match self.line_at(fault.offset) {
            Ok(line) => error!(Format, "'{}', line {line}: {}", self.path.display(), fault.cause),
            Err(failure) => failure,
        }
    }

    fn line_at(&self, offset: u64) -> Result<usize> {
        let (mut stream, mut text) = (self.stream(0)?, vec![0; READ_BYTES]);
        let (mut feeds, mut returns) = (0, 0);
        for at in (0..offset).step_by(READ_BYTES) {
            let filled = stream.fill(&mut text[..(offset - at).min(READ_BYTES as u64) as usize])?;
            feeds += memchr::memchr_iter(b'\n', &text[..filled]).count();
            returns += memchr::memchr_iter(b'\r', &text[..filled]).count();
        }
        Ok(1 + if feeds > 0 { feeds } else { returns })
    }
}

/// The engine's own error, if that is what came through the decoders.
fn failed(path: &Path, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::io("read", path, cause))
}

struct Stored {
    input: LocalFile,
    offset: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.version().bytes.saturating_sub(self.offset).min(buffer.len() as u64);
        self.input.read_at(self.offset, &mut buffer[..len as usize]).map_err(io::Error::other)?;
        self.offset += len;
        Ok(len as usize)
    }
}

pub struct Stream {
    bytes: Box<dyn Read + Send>,
    path: PathBuf,
    in_line: bool,
}

impl Stream {
    /// Fills all of `buffer` unless the text ends first, and returns how much was filled.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.bytes.read(&mut buffer[filled..]) {
                Ok(0) if !self.in_line => break,
                Ok(0) => (buffer[filled], filled) = (b'\n', filled + 1),
                Ok(read) => filled += read,
                Err(cause) => return Err(failed(&self.path, cause)),
            }
            self.in_line = !b"\r\n".contains(&buffer[filled - 1]);
        }
        Ok(filled)
    }
}
