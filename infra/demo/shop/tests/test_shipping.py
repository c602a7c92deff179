import unittest

from shop.shipping import shipping_cost


class ShippingTest(unittest.TestCase):
    def test_germany(self):
        self.assertEqual(shipping_cost("DE"), 5)
