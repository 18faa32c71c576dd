import unittest

from tally.counting import count_words


class CountWords(unittest.TestCase):
    def test_orders_by_count_then_alphabet(self):
        self.assertEqual(count_words("b a C c"), [("c", 2), ("a", 1), ("b", 1)])

    def test_keeps_an_apostrophe_inside_a_word(self):
        self.assertEqual(count_words("'don't'"), [("don't", 1)])

    def test_finds_nothing_in_punctuation(self):
        self.assertEqual(count_words("... !"), [])
