//! Run-time choice of the instruction set for a kernel that is written once.
#![allow(unsafe_code)]

use crate::runtime::simd_enabled;

/// Runs a loop compiled for the widest instruction set that this processor has. With the `simd` setting off it runs
/// the same loop compiled for the baseline: its scalar twin. Whatever the loop calls must be `#[inline(always)]`, or
/// small enough to be inlined, to be compiled that way too.
macro_rules! simd {
    ($body:expr) => {
        $crate::vector::simd::run(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use simd;

#[inline(always)]
pub fn run<R>(kernel: impl FnOnce() -> R) -> R {
    if simd_enabled() { run_wide(kernel) } else { run_baseline(kernel) }
}

#[cfg(target_arch = "x86_64")]
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi+avx512vbmi2+avx512vpopcntdq+avx2+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
))]
fn run_wide<R, K: FnOnce() -> R>(kernel: K) -> R {
    kernel()
}

#[cfg(not(target_arch = "x86_64"))]
use run_baseline as run_wide;

#[inline(never)]
fn run_baseline<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// Whether kernels written with AVX-512 intrinsics (F, BW, DQ, VL, VBMI and VBMI2, with BMI, POPCNT and PCLMULQDQ) may
/// run. A virtual machine can hide any one of these.
#[cfg(target_arch = "x86_64")]
pub fn has_avx512() -> bool {
    use std::arch::is_x86_feature_detected as has;
    static DETECTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let has_base = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        let has_scalar = has!("bmi1") && has!("bmi2") && has!("popcnt") && has!("pclmulqdq");
        has_base && has_scalar && has!("avx512vbmi") && has!("avx512vbmi2")
    });
    simd_enabled() && *DETECTED
}

/// Whether kernels written with AVX2 intrinsics may run.
#[cfg(target_arch = "x86_64")]
pub fn has_avx2() -> bool {
    simd_enabled() && std::arch::is_x86_feature_detected!("avx2")
}

/// Asks for the cache line of `values[index]`. An index out of bounds is harmless.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and reads nothing that the program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Collects `len` computed values. Unlike `Iterator::collect`, the loop is always inlined into a [`simd`] kernel.
#[inline(always)]
pub fn collect<T: Copy>(values: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut out = Vec::with_capacity(values.len());
    let mut written = 0;
    for (slot, value) in out.spare_capacity_mut().iter_mut().zip(values) {
        slot.write(value);
        written += 1;
    }
    // SAFETY: the first `written` slots were just initialised.
    unsafe { out.set_len(written) };
    out
}
