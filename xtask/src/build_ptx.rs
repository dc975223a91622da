//! `build-ptx`: brings the committed PTX into line with the source.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::{
    all_or_report,
    catalog::{self, Kernel},
    compiler::{self, Part},
    in_parallel,
    ptx::Listing,
};

/// Every user downloads the modules, and every binary embeds them.
const MAX_TOTAL_BYTES: u64 = 4_000_000;

/// With `check`, changes nothing and fails if anything would have changed.
pub fn run(check: bool, only: Option<&str>) -> Result<()> {
    let kernels = catalog::select(only)?;
    let parts = match only {
        Some(text) => vec![Part::NamesContaining(text)],
        None => vec![Part::Shard(0), Part::Shard(1)],
    };
    let modules = all_or_report(in_parallel(parts, |part| build(part, &kernels)))?;
    let stale: Vec<_> = (modules.iter())
        .filter(|(kernel, module)| !kernel.read().is_ok_and(|stored| stored == *module))
        .collect();

    let wanted: Vec<_> = catalog::select(None)?.iter().map(Kernel::path).collect();
    let mut orphans = catalog::stored_files()?;
    orphans.retain(|file| only.is_none() && !wanted.contains(file));

    if check {
        let files = stale.iter().map(|(kernel, _)| kernel.path()).chain(orphans);
        let count = files.inspect(|file| eprintln!("stale: {}", file.display())).count();
        ensure!(count == 0, "{count} modules are stale: run `cargo xtask build-ptx`");
    } else {
        all_or_report(in_parallel(stale.chunks(stale.len() / 2 + 1), |half| {
            half.iter().map(|(kernel, module)| kernel.write(module)).collect()
        }))?;
        orphans.iter().try_for_each(fs::remove_file)?;
    }

    let mut total = 0;
    for file in catalog::stored_files()? {
        total += fs::metadata(file)?.len();
    }
    let text: usize = modules.iter().map(|(_, module)| module.len()).sum();
    println!(
        "{} modules compiled ({} KB of text), {} changed; {} KB stored in all",
        modules.len(),
        text / 1000,
        stale.len(),
        total / 1000
    );
    ensure!(
        total <= MAX_TOTAL_BYTES,
        "the PTX takes {total} bytes; the limit is {MAX_TOTAL_BYTES}"
    );
    Ok(())
}

/// The module of each of `kernels` that belongs to `part`.
fn build<'k>(part: Part, kernels: &'k [Kernel]) -> Vec<Result<(&'k Kernel, String)>> {
    let output = match compiler::compile(part) {
        Ok(output) => output,
        Err(error) => return vec![Err(error)],
    };
    let listing = Listing::parse(&output);
    (kernels.iter())
        .filter(|kernel| !matches!(part, Part::Shard(shard) if shard != kernel.shard))
        .map(|kernel| Ok((kernel, listing.module(kernel).context(kernel.name)?)))
        .collect()
}
