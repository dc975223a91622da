//! Finds spills in the loops that read input, in the machine code that `nvdisasm` prints.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// Spill loads and stores inside the loops that read input. `stages` says that the kernel reads it
/// from shared memory.
///
/// A kernel that brackets its sums and also recomputes them has a second set of loops, with no directed
/// rounding. Those seldom run, and are not counted.
pub fn hot_spills(listing: &str, stages: bool) -> usize {
    let lines: Vec<&str> = listing.lines().map(str::trim).collect();
    let labels: HashMap<&str, usize> = (lines.iter().enumerate())
        .filter_map(|(index, line)| Some((line.strip_suffix(':')?, index)))
        .collect();
    let loops: Vec<_> = (lines.iter().enumerate())
        .filter(|(_, line)| line.contains("BRA"))
        .filter_map(|(end, line)| Some(*labels.get(line.split(['(', ')']).nth(1)?)?..end))
        .filter(|body| !body.is_empty())
        .collect();

    // ptxas pads fences with loads that never run.
    let reads_input = |line: &str| {
        line.contains("LDGSTS")
            || (line.contains("LDG") && line.contains("CONSTANT"))
            || (stages && line.contains(" LDS") && !line.contains("@!PT"))
    };
    let brackets = lines.iter().any(|line| line.contains(".RM "));
    // A loop that only copies has no arithmetic to tell by, so it counts.
    let is_fast = |body: &Range<usize>| {
        let has =
            |instruction: &str| lines[body.clone()].iter().any(|line| line.contains(instruction));
        !brackets || has(".RM ") || has("LDGSTS")
    };
    let reading: Vec<&Range<usize>> = (0..lines.len())
        .filter(|&index| reads_input(lines[index]))
        .filter_map(|read| {
            loops.iter().filter(|body| body.contains(&read)).min_by_key(|body| body.len())
        })
        .collect();
    // A loop around one of those reads only what it takes to find the elements, such as offsets.
    let is_around = |outer: &Range<usize>| {
        reading.iter().any(|inner| outer.start < inner.start && inner.end < outer.end)
    };
    let spills: BTreeSet<usize> = (reading.iter().copied())
        .filter(|body| is_fast(body) && !is_around(body))
        .flat_map(Clone::clone)
        .filter(|&index| lines[index].contains(" LDL") || lines[index].contains(" STL"))
        .collect();
    spills.len()
}

#[cfg(test)]
mod tests {
    use super::hot_spills;

    /// Two loops inside a third, with a spill before them.
    fn listing(first: &str, second: &str) -> String {
        format!(
            ".L_x_0:
            /*0000*/ STL [R1], R2 ;
            .L_x_1:
            /*0010*/ {first} ;
            /*0020*/ @P0 BRA `(.L_x_1) ;
            .L_x_2:
            /*0030*/ {second} ;
            /*0040*/ @P0 BRA `(.L_x_2) ;
            /*0050*/ @P1 BRA `(.L_x_0) ;"
        )
    }

    const READ: &str = "LDG.E.128.CONSTANT R4, desc[UR4][R2.64]";
    const SPILL: &str = "\n/*0018*/ LDL R3, [R1]";

    #[test]
    fn only_spills_beside_a_read_count() {
        assert_eq!(hot_spills(&listing(READ, SPILL), false), 0);
        assert_eq!(hot_spills(&listing(&format!("{READ}{SPILL}"), "NOP"), false), 1);
        let staged = listing(&format!("LDS R4, [R2]{SPILL}"), "NOP");
        assert_eq!([true, false].map(|stages| hot_spills(&staged, stages)), [1, 0]);
    }

    #[test]
    fn a_loop_around_the_reads_does_not_count() {
        let around = listing(READ, "NOP").replace("/*0000*/", &format!("{READ} ;\n/*0000*/"));
        assert_eq!(hot_spills(&around, false), 0);
        assert_eq!(hot_spills(&around.replace(&format!("/*0010*/ {READ}"), "NOP"), false), 1);
    }

    #[test]
    fn the_exact_loops_of_a_bracketing_kernel_do_not_count() {
        let fast = format!("{READ}\n/*0014*/ DADD.RM R6, R6, R4");
        assert_eq!(hot_spills(&listing(&fast, &format!("{READ}{SPILL}")), false), 0);
        assert_eq!(hot_spills(&listing(&format!("{fast}{SPILL}"), READ), false), 1);
        let copy = format!("LDGSTS.E.128 [R1], [R2]{SPILL}");
        assert_eq!(hot_spills(&listing(&fast, &copy), true), 1);
    }
}
