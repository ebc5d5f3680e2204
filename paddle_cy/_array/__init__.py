"""What an array is: a dtype, a layout and a storage, with the views and moves that every place shares."""
