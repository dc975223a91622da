//! The lab's results, printed as Markdown tables.

use warpfold::{Device, gpu::cust::prelude::DeviceBuffer};
use warpfold_emulator::{Memory, Space, Traffic};

use crate::{
    Card, Entry, Result, Stage, faults,
    lessons::{self, Lesson, Reading},
    production, variants,
};

/// Blocks for each multiprocessor in a timed lesson: enough that the launch itself hardly counts.
const TIMED_BLOCKS: u32 = 128;

/// Prints `rows` under `title`. The first row is the header.
fn print(title: &str, rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    println!("\n## {title}\n");
    for row in [&rows[0], &rule].into_iter().chain(&rows[1..]) {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
}

fn header(titles: &[&str]) -> Vec<Vec<String>> {
    vec![titles.iter().map(|&title| title.to_owned()).collect()]
}

/// Each lesson on the emulator, if `emulated`, and on `card`, if there is one.
pub fn lessons(emulated: bool, card: Option<&Card>) -> Result<()> {
    for make in lessons::ALL {
        let lesson = make(if emulated { 1 } else { timed_blocks(card) });
        let mut rows = header(&["case"]);
        rows.extend(lesson.cases.iter().map(|case| vec![case.label.to_owned()]));
        if emulated {
            rows[0].push("emulator".to_owned());
            for (row, case) in rows[1..].iter_mut().zip(&lesson.cases) {
                row.push(case.reading.of(&case.experiment.emulate_cleanly()?));
            }
        }
        let title = lesson.title;
        if let Some(card) = card {
            let lesson = if emulated { make(timed_blocks(Some(card))) } else { lesson };
            let column = [card.gpu.name().to_owned()].into_iter().chain(on_card(card, &lesson)?);
            rows.iter_mut().zip(column).for_each(|(row, cell)| row.push(cell));
        }
        print(title, &rows);
    }
    Ok(())
}

fn timed_blocks(card: Option<&Card>) -> u32 {
    card.map_or(1, |card| TIMED_BLOCKS * card.gpu.multiprocessors())
}

/// Each case's answer or time, once its output has been verified.
fn on_card(card: &Card, lesson: &Lesson) -> Result<Vec<String>> {
    let (mut cells, mut first) = (Vec::new(), None);
    for case in &lesson.cases {
        let input = DeviceBuffer::from_slice(&case.experiment.input)?;
        // SAFETY: the lessons keep their kernels' contracts, as the emulator shows.
        let loaded = unsafe { card.load(&case.experiment.stages, &input) }?;
        let output = loaded.output()?;
        case.experiment.verify(&output)?;
        cells.push(match case.reading {
            Reading::Output(read) => read(&output),
            Reading::Traffic(_) => {
                let seconds = loaded.seconds()?;
                format!("{:.1} us, {:.2}x", seconds * 1e6, seconds / *first.get_or_insert(seconds))
            }
        });
    }
    Ok(cells)
}

/// The checker's verdict on each planted fault and its twin, and then its findings in full.
pub fn faults() -> Result<()> {
    let (mut rows, mut details) = (header(&["kernel", "checker", "mended twin"]), String::new());
    for planted in faults::all() {
        let verdict = |findings: &[_]| {
            let kinds = faults::kinds(findings).into_iter();
            let kinds: Vec<_> = kinds.map(|(kind, count)| format!("{kind} ({count})")).collect();
            if kinds.is_empty() { "clean".to_owned() } else { kinds.join(", ") }
        };
        let (faulty, mended) = (planted.faulty.emulate()?, planted.mended.emulate()?);
        for finding in &faulty.findings {
            details += &format!("\n{}: {finding}", planted.faulty.name);
        }
        rows.push(vec![planted.faulty.name, verdict(&faulty.findings), verdict(&mended.findings)]);
    }
    let (entry, grid) = (Entry::named("no_bounds_mended")?, Stage::new("", 1, 0).grid);
    let refusal = entry.check(&mut Memory::new(), grid, &faults::NARROW_PARAMS).err();
    print("Planted faults", &rows);
    println!(
        "{details}\n32-bit pointers: refused: {}",
        refusal.ok_or("32-bit pointers were accepted")?
    );
    Ok(())
}

/// The emulator's counts for each variant and for the production kernels. None of them is a time.
pub fn counts() -> Result<()> {
    let mut rows = header(&[
        "kernel",
        "global loads",
        "sectors each",
        "shared requests",
        "lanes each",
        "conflicts",
        "worst degree",
    ]);
    let mut add = |name: &str, traffic: &Traffic| {
        let (global, mut shared) = (traffic.loads(Space::Global), traffic.loads(Space::Shared));
        shared += traffic.stores(Space::Shared);
        rows.push(vec![
            name.to_owned(),
            global.requests.to_string(),
            format!("{:.1}", global.sectors_per_request()),
            shared.requests.to_string(),
            format!("{:.1}", shared.lanes_per_request()),
            shared.conflicts.to_string(),
            shared.degree.to_string(),
        ]);
    };
    for variant in variants::counted() {
        add(&variant.name, &variant.emulate_cleanly()?.traffic);
    }
    for job in production::ALL {
        add(job.name, &job.run(&Device::emulator())?.traffic);
    }
    print("The emulator's counts", &rows);
    Ok(())
}
