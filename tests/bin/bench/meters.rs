//! Reading time and memory, and summing samples up.

use std::time::Duration;

pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    let last = samples.len() - 1;
    samples[(last as f64 * share) as usize]
}

pub fn median(samples: &mut [f64]) -> f64 {
    quantile(samples, 0.5)
}

pub fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// The most memory that this process has held, or zero where there is no `/proc`.
pub fn peak_mib() -> f64 {
    peak_mib_of(std::process::id())
}

pub fn peak_mib_of(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) else {
        return 0.0;
    };
    let kib: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    kib / 1024.0
}

/// The CPU time of all of this process's threads.
#[cfg(unix)]
pub fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.try_into().unwrap()
}

#[cfg(not(unix))]
pub fn cpu_time() -> Duration {
    Duration::ZERO
}
