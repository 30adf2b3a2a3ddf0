"""The feature policies beside their rivals, on worlds that are drawn afresh from each seed."""
