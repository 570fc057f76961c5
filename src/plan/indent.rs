//! Indented text as a tree, which is what all of Hive's text layouts are.

use anyhow::{Result, ensure};

/// Real plans stay under a few hundred.
pub const MAX_DEPTH: usize = 2_000;

#[derive(Debug, Default)]
pub struct Node<'a> {
    pub text: &'a str,
    pub children: Vec<Node<'a>>,
}

pub fn width(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Each line, given with its depth, goes under the nearest one before it that is less deep.
pub fn tree<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Vec<Node<'a>>> {
    let mut open: Vec<(usize, Node)> = vec![(0, Node::default())];
    let close_to = |open: &mut Vec<(usize, Node<'a>)>, depth: usize| {
        while let Some((_, node)) = open.pop_if(|(own, _)| *own > depth) {
            open.last_mut().expect("the root is never closed").1.children.push(node);
        }
    };
    // Hive's own tests put this in place of whole lines, at any depth.
    for (depth, text) in lines.filter(|(_, text)| !text.trim().is_empty() && !text.starts_with("####")) {
        close_to(&mut open, depth);
        open.push((depth + 1, Node { text: text.trim(), children: Vec::new() }));
        ensure!(open.len() <= MAX_DEPTH, "the plan is nested deeper than the limit of {MAX_DEPTH} levels");
    }
    close_to(&mut open, 0);
    Ok(open.remove(0).1.children)
}

impl<'a> Node<'a> {
    /// The name and value of `name: value` or `name:`.
    pub fn attribute(&self) -> Option<(&'a str, &'a str)> {
        self.text.split_once(": ").or_else(|| Some((self.text.strip_suffix(':')?, "")))
    }

    pub fn walk(&self) -> impl Iterator<Item = &Node<'a>> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.children.iter().rev());
            Some(node)
        })
    }
}

/// Splits at the commas that stand outside brackets and quotes.
pub fn split_list(list: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0usize, None);
    for (offset, c) in list.char_indices() {
        match (c, quote) {
            (_, Some(open)) => quote = Some(open).filter(|&open| open != c),
            ('\'' | '"', _) => quote = Some(c),
            ('(' | '[' | '{', _) => depth += 1,
            (')' | ']' | '}', _) => depth = depth.saturating_sub(1),
            (',', _) if depth == 0 => parts.push(list[std::mem::replace(&mut start, offset + 1)..offset].trim()),
            _ => {}
        }
    }
    parts.extend(Some(list[start..].trim()).filter(|last| !last.is_empty()));
    parts
}
