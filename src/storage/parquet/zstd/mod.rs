//! Zstandard pages: by our own decoder where there is AVX-512 and it pays, and else by libzstd.

#[cfg(target_arch = "x86_64")]
mod avx512;

use std::cell::RefCell;
use std::io;

#[cfg(target_arch = "x86_64")]
pub use avx512::by_own_decoder;
#[cfg(all(target_arch = "x86_64", any(test, feature = "fuzz-checks")))]
pub use avx512::checked_against_library;

thread_local! {
    static LIBRARY: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub fn by_library(stored: &[u8], out: &mut [u8]) -> io::Result<usize> {
    LIBRARY.with_borrow_mut(|library| library.decompress_to_buffer(stored, out))
}
