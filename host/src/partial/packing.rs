//! A run of states without the words that say nothing. An exact total has room for any float, but
//! the totals of neighbouring outputs use the same few digits.
//!
//! The packed form is a [`Column`] for each 32-bit word of a state, and then each state's stored words.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::Result;
use crate::tensor::allocate;

type Word = [u8; 4];

/// What one word is in all the states.
#[derive(Clone, Copy, PartialEq, NoUninit, CheckedBitPattern)]
#[repr(u8)]
enum Column {
    Zero,
    /// The sign of the word before it, extended.
    Sign,
    Stored,
}

#[inline(always)]
fn sign(word: Word) -> i32 {
    i32::from_ne_bytes(word) >> 31
}

fn places(columns: &[Column], kind: Column) -> Vec<usize> {
    (0..columns.len()).filter(|&index| columns[index] == kind).collect()
}

/// Packs `states` of `state_size` bytes each.
pub(crate) fn pack(states: &[u8], state_size: usize) -> Result<Vec<u8>> {
    let width = state_size / size_of::<Word>();
    let states = states.as_chunks().0.chunks_exact(width);
    let (mut set, mut unlike_sign) = (vec![0; width], vec![0; width]);
    unlike_sign[0] = -1;
    for state in states.clone() {
        for (set, &word) in set.iter_mut().zip(state) {
            *set |= i32::from_ne_bytes(word);
        }
        for ((unlike, &word), &before) in unlike_sign[1..].iter_mut().zip(&state[1..]).zip(state) {
            *unlike |= i32::from_ne_bytes(word) ^ sign(before);
        }
    }
    let column = |index: usize| match (set[index], unlike_sign[index]) {
        (0, _) => Column::Zero,
        (_, 0) => Column::Sign,
        _ => Column::Stored,
    };
    let columns: Vec<_> = (0..width).map(column).collect();
    let stored = places(&columns, Column::Stored);
    let mut packed = allocate(width + states.len() * stored.len() * size_of::<Word>())?;
    let (head, words) = packed.split_at_mut(width);
    head.copy_from_slice(bytemuck::cast_slice(&columns));
    for (words, state) in words.as_chunks_mut().0.chunks_exact_mut(stored.len().max(1)).zip(states)
    {
        words.iter_mut().zip(&stored).for_each(|(word, &index)| *word = state[index]);
    }
    Ok(packed)
}

/// The bytes in the packed form of `count` states that `bytes` starts with, if it is one.
pub(crate) fn packed_len(bytes: &[u8], count: usize, state_size: usize) -> Option<usize> {
    let head = bytes.get(..state_size / size_of::<Word>())?;
    let columns = bytemuck::checked::try_cast_slice(head).ok()?;
    let stored = places(columns, Column::Stored).len() * size_of::<Word>();
    let len = count.checked_mul(stored)?.checked_add(head.len())?;
    (columns[0] != Column::Sign && len <= bytes.len()).then_some(len)
}

/// The `count` states that [`pack`] was given.
pub(crate) fn unpack(packed: &[u8], count: usize, state_size: usize) -> Result<Vec<u8>> {
    let (head, words) = packed.split_at(state_size / size_of::<Word>());
    let columns = bytemuck::checked::cast_slice(head);
    let (stored, signs) = (places(columns, Column::Stored), places(columns, Column::Sign));
    let mut bytes = allocate(count * state_size)?;
    let states = bytes.as_chunks_mut().0.chunks_exact_mut(head.len());
    for (state, words) in states.zip(words.as_chunks().0.chunks_exact(stored.len().max(1))) {
        stored.iter().zip(words).for_each(|(&index, &word)| state[index] = word);
        signs.iter().for_each(|&index| state[index] = sign(state[index - 1]).to_ne_bytes());
    }
    Ok(bytes)
}

#[test]
fn states_come_back_whole_and_take_only_the_words_that_they_use() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        // For each field: unused, a number of 32 bits with either sign, or any.
        let words: Vec<usize> = (0..rng.usize(1..12)).map(|_| rng.usize(..3)).collect();
        let (count, state_size) = (rng.usize(1..50), 8 * words.len());
        let field = |&words: &usize| [0, rng.i32(..).into(), rng.i64(..)][words].to_le_bytes();
        let states: Vec<u8> = words.repeat(count).iter().flat_map(field).collect();
        let packed = pack(&states, state_size).unwrap();
        assert_eq!(unpack(&packed, count, state_size).unwrap(), states);
        assert_eq!(packed_len(&packed, count, state_size), Some(packed.len()));
        assert!(packed.len() <= state_size / 4 + 4 * count * words.iter().sum::<usize>());
    }
}
