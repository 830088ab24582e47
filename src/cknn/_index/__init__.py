"""The one index that estimators, trees and shards hold. It finds neighbours, and never votes."""
