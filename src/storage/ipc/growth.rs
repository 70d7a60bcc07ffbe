//! Works out from a message how much memory its columns take beyond its own bytes, before Arrow's reader allocates it.

use arrow::datatypes::{DataType, Schema};
use arrow::ipc::{Message, RecordBatch};

/// What a value takes at most once it is a row of a vector.
const VALUE_BYTES: usize = 16;

/// `columns` are the wanted ones, ascending. `None` if the message has too few parts, or one outside `body`.
pub fn of_message(message: Message, body: &[u8], schema: &Schema, columns: &[usize]) -> Option<usize> {
    if let Some(dictionary) = message.header_as_dictionary_batch() {
        let mut walk = Walk::new(dictionary.data()?, body);
        let (nodes, buffers) = (walk.batch.nodes()?.len(), walk.batch.buffers()?.len());
        // A dictionary that is added to is copied.
        let copied = if dictionary.isDelta() { body.len() } else { 0 };
        let values = (0..nodes).try_fold(copied, |total, _| Some(total.saturating_add(walk.values()?)))?;
        return Some(values.saturating_add(walk.buffers(buffers)?));
    }
    let mut walk = Walk::new(message.header_as_record_batch()?, body);
    schema.fields().iter().enumerate().try_fold(0, |total: usize, (column, field)| {
        let bytes = walk.array(field.data_type())?;
        Some(total.saturating_add(if columns.binary_search(&column).is_ok() { bytes } else { 0 }))
    })
}

/// Goes through the nodes and buffers of a batch in their order.
struct Walk<'a> {
    batch: RecordBatch<'a>,
    body: &'a [u8],
    node: usize,
    buffer: usize,
    view_array: usize,
}

impl<'a> Walk<'a> {
    fn new(batch: RecordBatch<'a>, body: &'a [u8]) -> Self {
        Self { batch, body, node: 0, buffer: 0, view_array: 0 }
    }

    fn array(&mut self, ty: &DataType) -> Option<usize> {
        use DataType::*;
        let (values, layout) = (self.values()?, arrow::array::layout(ty));
        let heaps = if layout.variadic { self.heaps()? } else { 0 };
        let stored = self.buffers(usize::from(layout.can_contain_null_mask) + layout.buffers.len() + heaps)?;
        let children: Vec<_> = match ty {
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
            FixedSizeList(item, _) | Map(item, _) => vec![item],
            RunEndEncoded(ends, values) => vec![ends, values],
            Struct(members) => members.iter().collect(),
            _ => Vec::new(),
        };
        // These have any number of rows in no bytes.
        let is_unstored = matches!(ty, Null | RunEndEncoded(..) | FixedSizeBinary(0) | FixedSizeList(_, 0));
        let own = stored.saturating_add(if is_unstored { values } else { 0 });
        children.into_iter().try_fold(own, |total, child| Some(total.saturating_add(self.array(child.data_type())?)))
    }

    /// The bytes of the next node's values as a vector.
    fn values(&mut self) -> Option<usize> {
        let node = self.batch.nodes()?.iter().nth(self.node)?;
        self.node += 1;
        let is_sound = (0..=node.length()).contains(&node.null_count());
        is_sound.then(|| (node.length() as usize).saturating_mul(VALUE_BYTES))
    }

    fn heaps(&mut self) -> Option<usize> {
        let count = self.batch.variadicBufferCounts()?.iter().nth(self.view_array)?;
        self.view_array += 1;
        count.try_into().ok()
    }

    /// What the next buffers decompress to. Each that is compressed starts with that size, or with -1.
    fn buffers(&mut self, count: usize) -> Option<usize> {
        (0..count).try_fold(0, |total: usize, _| {
            let buffer = self.batch.buffers()?.iter().nth(self.buffer)?;
            self.buffer += 1;
            let bytes = self.body.get(buffer.offset().try_into().ok()?..)?.get(..buffer.length().try_into().ok()?)?;
            let size = bytes.first_chunk().filter(|_| self.batch.compression().is_some());
            Some(total.saturating_add(size.map_or(0, |&size| i64::from_le_bytes(size).max(0) as usize)))
        })
    }
}
