//! Block sizes as Spark's driver sees them, after the lossy codes in which its map tasks report them.

use crate::settings::Settings;

const BASE: f64 = 1.1;

/// The one-byte code of a size.
fn encode(bytes: u64) -> u8 {
    if bytes <= 1 { bytes as u8 } else { ((bytes as f64).ln() / BASE.ln()).ceil().min(255.0) as u8 }
}

fn decode(code: u8) -> u64 {
    if code == 0 { 0 } else { BASE.powf(code.into()) as u64 }
}

/// The sizes that Spark would read back for the blocks of one map task.
pub fn as_spark_sees(blocks: &[u64], settings: &Settings) -> Vec<u64> {
    if blocks.len() <= settings.highly_compressed_partitions {
        return blocks.iter().map(|&bytes| decode(encode(bytes))).collect();
    }
    let cut_off = accurate_cut_off(blocks, settings);
    let averaged = blocks.iter().filter(|&&bytes| 0 < bytes && bytes < cut_off);
    let mean = averaged.clone().sum::<u64>().checked_div(averaged.count() as u64).unwrap_or(0);
    blocks.iter().map(|&bytes| if 0 < bytes && bytes < cut_off { mean } else { decode(encode(bytes)) }).collect()
}

/// In the highly compressed form, the size from which a block keeps a code of its own.
fn accurate_cut_off(blocks: &[u64], settings: &Settings) -> u64 {
    if settings.accurate_block_factor <= 0.0 {
        return settings.accurate_block_threshold;
    }
    let mut sorted = blocks.to_vec();
    sorted.sort_unstable();
    let median = ((sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2).max(1);
    let nth_largest = sorted[sorted.len() - settings.accurate_block_count.clamp(1, sorted.len())];
    settings.accurate_block_threshold.min(nth_largest.max((median as f64 * settings.accurate_block_factor) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    #[test]
    fn sizes_pass_through_one_byte() {
        let codes = [1000, MB, 10 * MB, 100 * MB, 64 << 30].map(encode);
        assert_eq!(codes, [73, 146, 170, 194, 255]);
        assert_eq!(codes.map(decode), [1051, 1_104_923, 10_883_196, 107_196_577, 35_903_328_718]);
        assert_eq!([0, 1].map(|bytes| decode(encode(bytes))), [0, 1]);
    }

    #[test]
    fn the_highly_compressed_form_hides_skew_unless_told_not_to() {
        let seen = |partitions: usize, settings: &Settings| {
            let mut blocks = vec![10_240; partitions];
            blocks[0] = 8 * MB;
            as_spark_sees(&blocks, settings)
        };
        let over_100_tasks = |bytes: u64| format!("{:.2}", (bytes * 100) as f64 / MB as f64);
        let mut settings = Settings::default();
        assert_eq!(over_100_tasks(seen(2000, &settings)[0]), "857.77");
        assert_eq!(seen(2001, &settings), vec![14_427; 2001]);
        assert_eq!(over_100_tasks(14_427), "1.38");
        settings.accurate_block_factor = 5.0;
        assert_eq!(over_100_tasks(seen(2001, &settings)[0]), "857.77");
    }
}
