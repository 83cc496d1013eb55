//! The partitions that a stage reads.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// An index into the stage's topics.
    pub topic: usize,
    pub partition: i32,
}

/// A map from lanes that is cheap enough to ask for each record.
#[derive(Debug)]
pub struct Lanes<T>(Vec<Vec<Option<T>>>);

impl<T> Default for Lanes<T> {
    fn default() -> Lanes<T> {
        Lanes(Vec::new())
    }
}

impl<T> Lanes<T> {
    pub fn insert(&mut self, lane: Lane, value: T) {
        self.0.resize_with(self.0.len().max(lane.topic + 1), Vec::new);
        let partitions = &mut self.0[lane.topic];
        partitions.resize_with(partitions.len().max(lane.partition as usize + 1), || None);
        partitions[lane.partition as usize] = Some(value);
    }

    pub fn remove(&mut self, lane: Lane) -> Option<T> {
        self.0.get_mut(lane.topic)?.get_mut(lane.partition as usize)?.take()
    }

    #[inline]
    pub fn get_mut(&mut self, lane: Lane) -> Option<&mut T> {
        self.0.get_mut(lane.topic)?.get_mut(lane.partition as usize)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Lane, &T)> {
        self.0.iter().enumerate().flat_map(|(topic, partitions)| {
            (0..)
                .zip(partitions)
                .filter_map(move |(partition, value)| Some((Lane { topic, partition }, value.as_ref()?)))
        })
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Lane, &mut T)> {
        self.0.iter_mut().enumerate().flat_map(|(topic, partitions)| {
            (0..)
                .zip(partitions)
                .filter_map(move |(partition, value)| Some((Lane { topic, partition }, value.as_mut()?)))
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten().flatten()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten().flatten()
    }
}
