"""Which keyframes a frame is checked against, and how far the best stand out from the rest."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.places.matching.learned import with_learned_matches
from trt_frontend.places.matching.overlap import Overlap, View, find_overlap
from trt_frontend.places.place_map import Place, PlaceMap, Ranking

STRETCH = 5
"""Keyframes of one trail that are up to this far apart may show the same things."""

_RIVALS = 3
_MOST_CLIMBED = 3
# After a keyframe with this share, those with under half its votes are not worth checking.
_LIKELY_SHARE = 0.05
_EQUAL = 0.7
_SECOND_OPINIONS = 2
# A view has been left behind once the present one scores this many times as much, and it
# scores at most this many times the background.
_LEFT_BEHIND, _ABOVE_BACKGROUND = 4, 2
# Scores up to about this are chance, even if no rival has any.
_CHANCE_SCORE = 2.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A keyframe, checked against a frame. `background` is the score that other places reach.

    With `is_learned`, both include the learned matcher's matches.
    """

    place: Place
    overlap: Overlap
    background: float | None = None
    is_learned: bool = False

    @property
    def query(self) -> View:
        return self.overlap.views[0]

    @property
    def is_above_chance(self) -> bool:
        return self.overlap.score > _CHANCE_SCORE

    def contrast(self, score: float | None = None) -> float:
        """How many times the background its score is, or another. 1 if that is unknown."""
        if self.background is None:
            return 1.0
        score = self.overlap.score if score is None else score
        return (score + _CHANCE_SCORE) / (self.background + _CHANCE_SCORE)


class Search:
    """One frame's look-up. `checked` holds each keyframe that it has been compared with."""

    def __init__(
        self,
        query: View,
        places: PlaceMap,
        is_allowed: Callable[[Place], bool],
        view_of: Callable[[Place], View],
        matcher: LightGlueMatcher | None = None,
    ) -> None:
        self.query, self._places = query, places
        self._is_allowed, self._view_of = is_allowed, view_of
        self.matcher = matcher
        self.checked: dict[Place, Overlap] = {}
        self._learned: dict[Place, Overlap] = {}
        self._wanted = 0

    def run(self, count: int, expected: Iterable[Place]) -> None:
        """Check `count` from each index and the `expected` ones, then the best one's neighbours."""
        self._wanted = count
        for ranking in self._rankings if count else ():
            enough_votes = 0.0
            for place, votes in itertools.islice(self._allowed(ranking), count):
                if votes >= enough_votes and self.check(place).share >= _LIKELY_SHARE:
                    enough_votes = max(enough_votes, votes / 2)
        for place in filter(self._is_allowed, expected):
            self.check(place)
        for _ in range(_MOST_CLIMBED):
            best = self.ranked()[:1]
            if not (best and best[0].is_above_chance):
                break
            for place in filter(self._is_allowed, best[0].place.neighbours(-1, 1)):
                self.check(place)

    def check(self, place: Place) -> Overlap:
        if place not in self.checked:
            self.checked[place] = find_overlap(self.query, self._view_of(place))
        return self.checked[place]

    def ranked(self) -> list[Candidate]:
        candidates = itertools.starmap(Candidate, self.checked.items())
        return sorted(candidates, key=lambda each: -each.overlap.score)

    def equals(self, candidate: Candidate) -> list[Candidate]:
        """The keyframes of its stretch that match nearly as well, and so show the same things."""
        around = filter(self._is_allowed, candidate.place.neighbours(0, -2, 2, -4, 4))
        checked = (Candidate(each, self.check(each)) for each in around)
        return [each for each in checked if each.overlap.score >= _EQUAL * candidate.overlap.score]

    def rivals(self, place: Place) -> list[Place]:
        """The likeliest keyframes that are far from this one, and not next to each other."""
        found: list[Place] = []
        checked = (each.place for each in self.ranked())
        proposed = (other for other, _ in self._allowed(self._rankings[0]))
        for other in itertools.chain(checked, proposed):
            if not (other.is_within(STRETCH, place) or any(other.is_within(1, n) for n in found)):
                found.append(other)
                if len(found) == _RIVALS:
                    break
        return found

    def with_background(self, candidate: Candidate) -> Candidate:
        """The median, since a place may be in the map twice."""
        scores = [self.check(each).score for each in self.rivals(candidate.place)]
        background = statistics.median_high(scores) if scores else None
        return Candidate(candidate.place, candidate.overlap, background)

    def second_opinion(self, place: Place) -> Candidate | None:
        """Put the best of this keyframe's stretch, and then its rivals, to the learned matcher."""
        stretch = (each.place for each in self.ranked() if each.place.is_within(STRETCH, place))
        best = max(itertools.islice(stretch, _SECOND_OPINIONS), key=lambda n: self._learn(n).score)
        overlap, rivals = self._learn(best), self.rivals(best)
        if overlap.score <= self.check(best).score + _CHANCE_SCORE or not rivals:
            return None
        background = statistics.median_high(self._learn(each).score for each in rivals)
        return Candidate(best, overlap, background, is_learned=True)

    def has_left(self, earlier: Candidate, present: Candidate) -> bool:
        """Whether the scene has changed between two matches. Down one corridor, it does not."""
        plain = self.with_background(Candidate(present.place, self.check(present.place)))
        now = present if present.is_learned else plain
        for query, keyframe in (earlier, present), (present, earlier):
            across = find_overlap(query.query, keyframe.overlap.views[1])
            if self.matcher and present.is_learned:
                across = with_learned_matches(self.matcher, across)
            if now.contrast(across.score) > min(now.contrast() / _LEFT_BEHIND, _ABOVE_BACKGROUND):
                return False
        return now.background is not None

    def _learn(self, place: Place) -> Overlap:
        assert self.matcher
        if place not in self._learned:
            self._learned[place] = with_learned_matches(self.matcher, self.check(place))
        return self._learned[place]

    @functools.cached_property
    def _rankings(self) -> list[Ranking]:
        return self._places.rankings(self.query, self._wanted)

    def _allowed(self, ranking: Ranking) -> Iterator[tuple[Place, float]]:
        pairs = zip(map(self._places.__getitem__, ranking.keys), ranking.votes, strict=True)
        return (each for each in pairs if self._is_allowed(each[0]))


def peaks(ranked: list[Candidate]) -> list[Candidate]:
    """Keep the best of each stretch."""
    kept: list[Candidate] = []
    for candidate in ranked:
        if not any(candidate.place.is_within(STRETCH, each.place) for each in kept):
            kept.append(candidate)
    return kept
