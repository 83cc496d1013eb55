//! The flat storage of one decoded record. It is reused, so a good record allocates nothing.

use std::ops::Range;

use crate::model::Number;

/// A run of the tape's nodes, text or bytes.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The stored form of a [`super::Value`].
#[derive(Clone, Copy, Debug)]
pub enum Node {
    Absent,
    Null,
    Bool(bool),
    Number(u32),
    NotFinite(f64),
    Text(Span),
    Bytes(Span),
    Timestamp { seconds: i64, nanos: u32, utc: bool },
    Date(i32),
    Time(i64),
    Object(Span),
    Map(Span),
    Array(Span),
}

#[derive(Debug, Default)]
pub struct Tape {
    nodes: Vec<Node>,
    numbers: Vec<Number>,
    text: String,
    bytes: Vec<u8>,
}

impl Tape {
    #[inline]
    pub fn nodes_at(&self, span: Span) -> &[Node] {
        &self.nodes[span.range()]
    }

    #[inline]
    pub fn number_at(&self, index: u32) -> &Number {
        &self.numbers[index as usize]
    }

    #[inline]
    pub fn text_at(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    pub fn bytes_at(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    pub fn name_of(&self, key: Node) -> &str {
        match key {
            Node::Text(span) => self.text_at(span),
            _ => "",
        }
    }
}
