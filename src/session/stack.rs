//! Plans are rewritten, run and dropped by recursion on the caller's thread, whose stack may be small.

use crate::expr::Expr;
use crate::plan::Plan;

/// Enough for any plan's leaves, such as a scan that runs in place.
const BASE_BYTES: usize = 512 << 10;
/// Generous, since stack that is not touched costs nothing.
const LEVEL_BYTES: usize = 24 << 10;

/// The stack that work on one plan may need.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    bytes: usize,
}

impl Stack {
    /// Rewrites may nest the expressions of successive nodes in each other, so their depths add up.
    pub fn for_plan(root: &Plan) -> Self {
        let (mut deepest, mut pending) = (0, vec![(root, 0)]);
        while let Some((node, above)) = pending.pop() {
            let depth = above + 1 + depth_of(node.exprs());
            deepest = deepest.max(depth);
            pending.extend(node.inputs().into_iter().map(|input| (&**input, depth)));
        }
        Self { bytes: BASE_BYTES + deepest * LEVEL_BYTES }
    }

    /// Runs `work` on this thread, on a new stack if too little of the present one is left.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        stacker::maybe_grow(self.bytes, 2 * self.bytes, work)
    }
}

fn depth_of(mut level: Vec<&Expr>) -> usize {
    let mut depth = 0;
    while !level.is_empty() {
        (depth, level) = (depth + 1, level.iter().flat_map(|expr| &expr.args).collect());
    }
    depth
}
